//! What the environment tells of the launcher that started this process.

/// Open MPI's, MPICH's and Intel's, MVAPICH's and `srun`'s. `SLURM_NTASKS` is set in a batch script's one process too.
const COUNTS: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
/// For launchers that give no count. Their first process cannot tell, but the job fails with the others.
const RANKS: [&str; 4] = ["PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID"];

/// The variable that says so, with its value.
pub(super) fn announcement() -> Option<String> {
    let first_set = |names: [&'static str; 4]| {
        names.into_iter().find_map(|name| Some((name, std::env::var(name).ok()?.parse::<usize>().ok()?)))
    };
    // `mpirun` inside a step of Slurm's overrules it.
    let (name, value) = match first_set(COUNTS) {
        Some(count) => Some(count).filter(|&(_, count)| count > 1),
        None => first_set(RANKS).filter(|&(_, rank)| rank > 0),
    }?;
    Some(format!("{name} is {value}"))
}
