//! How a node's inputs reach its subgraphs, and the attributes in which MXNet says that.

use mxrs_base::{bail, ensure};
use mxrs_ops::operator::Attribute;
use mxrs_ops::{Error, Result};
use mxrs_storage::{Shape, Spec};

/// The most inputs or outputs, which keeps a file from asking for any number.
const MOST_PORTS: usize = 1 << 16;

/// What a node does with its subgraphs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It runs its body for each row of its first inputs.
    Foreach {
        /// How many inputs it goes through.
        sequences: usize,
    },
    /// It runs its second subgraph for as long as its first gives a value that is not zero.
    While {
        /// The most steps, and the length of each stacked output. Zeros follow the steps that were taken.
        max_iterations: usize,
    },
    /// It runs its second subgraph if its first gives a value that is not zero, and otherwise its third.
    Cond,
}

impl Flow {
    /// MXNet's name for the operator.
    pub fn name(self) -> &'static str {
        match self {
            Self::Foreach { .. } => "_foreach",
            Self::While { .. } => "_while_loop",
            Self::Cond => "_cond",
        }
    }

    /// How many subgraphs the operator of this name has, if it is one of these.
    pub fn subgraph_count(name: &str) -> Option<usize> {
        ["_foreach", "_while_loop", "_cond"].iter().position(|known| *known == name).map(|at| at + 1)
    }

    /// How many of the first inputs it goes through.
    pub fn sequences(self) -> usize {
        if let Self::Foreach { sequences } = self { sequences } else { 0 }
    }

    /// The shape of one row of a sequence. As in MXNet, that of a vector is `(1,)`.
    pub fn row_of(sequence: &Shape) -> Shape {
        sequence.get(1..).filter(|row| !row.is_empty()).unwrap_or(&[1]).into()
    }

    /// The most steps that it takes on these inputs. A branch takes one.
    pub fn steps(self, inputs: &[&Spec]) -> Result<usize> {
        let lengths = inputs[..self.sequences()].iter().map(|sequence| sequence.shape().first().copied());
        match self {
            Self::Foreach { .. } => lengths.reduce(|a, b| a.filter(|_| a == b)).flatten().ok_or_else(|| {
                Error::Invalid("it needs sequences, which all have one length along their first axis".into())
            }),
            Self::While { max_iterations } => Ok(max_iterations),
            Self::Cond => Ok(1),
        }
    }

    /// The inputs as each step sees them.
    pub fn step_specs(self, inputs: &[&Spec]) -> Result<Vec<Spec>> {
        let (sequences, others) = inputs.split_at(self.sequences());
        let rows = sequences.iter().map(|sequence| Ok(Spec::new(Self::row_of(sequence.shape()), sequence.dtype())?));
        rows.chain(others.iter().map(|&other| Ok(other.clone()))).collect()
    }
}

/// All that a loop or a branch is, but for its subgraphs.
///
/// A loop's body gives first the outputs that are stacked, and then the next value of each state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wiring {
    /// What it does.
    pub flow: Flow,
    /// Those of the node.
    pub input_count: usize,
    /// Those of the node, and of its body or each branch.
    pub output_count: usize,
    /// For each subgraph, the input that each of its variables stands for.
    pub reads: Vec<Vec<usize>>,
    /// The inputs that each step replaces.
    pub states: Vec<usize>,
}

fn attribute<'a, T: Attribute>(text_of: &dyn Fn(&str) -> Option<&'a str>, key: &str) -> Result<T> {
    let Some(text) = text_of(key) else { bail!("attribute {key} is missing") };
    T::read(text.trim())
        .ok_or_else(|| Error::Invalid(format!("attribute {key} is {text:.80}, but must be {}", T::expected())))
}

impl Wiring {
    /// From the attributes of a node of the operator `name`.
    pub fn parse<'a>(name: &str, text_of: &dyn Fn(&str) -> Option<&'a str>) -> Result<Self> {
        Self::read(name, text_of).map_err(|error| error.in_operator(name, &[]))
    }

    fn read<'a>(name: &str, text_of: &dyn Fn(&str) -> Option<&'a str>) -> Result<Self> {
        let (number, list) = (|key| attribute::<usize>(text_of, key), |key| attribute::<Vec<usize>>(text_of, key));
        let Some(subgraphs) = Flow::subgraph_count(name) else { bail!("it is no loop or branch") };
        let (input_count, output_count) = (number("num_args")?.saturating_sub(subgraphs), number("num_outputs")?);
        let fits = input_count <= MOST_PORTS && (1..=MOST_PORTS).contains(&output_count);
        ensure!(fits, "it must have an output, and at most {MOST_PORTS} inputs and outputs");
        let (flow, reads, states) = match subgraphs {
            1 => {
                let places = [list("in_data_locs")?, list("in_state_locs")?, list("remain_locs")?];
                let (sequences, all) = (places[0].len(), places.concat());
                let mut reads = Vec::from_iter(0..all.len());
                reads.sort_by_key(|&input| all[input]);
                ensure!(reads.iter().map(|&input| all[input]).eq(0..input_count), "it needs one place for each input");
                (Flow::Foreach { sequences }, vec![reads], (sequences..).take(places[1].len()).collect())
            }
            2 => {
                let reads = vec![list("cond_input_locs")?, list("func_input_locs")?];
                let states =
                    list("func_var_locs")?.iter().map(|&at| reads[1].get(at).copied().unwrap_or(usize::MAX)).collect();
                (Flow::While { max_iterations: number("max_iterations")? }, reads, states)
            }
            _ => (
                Flow::Cond,
                vec![list("cond_input_locs")?, list("then_input_locs")?, list("else_input_locs")?],
                Vec::new(),
            ),
        };
        let wiring = Self { flow, input_count, output_count, reads, states };
        let mut named = wiring.reads.iter().flatten().chain(&wiring.states);
        ensure!(named.all(|&input| input < input_count), "its attributes name an input that it does not have");
        let distinct = std::collections::HashSet::<_>::from_iter(&wiring.states);
        ensure!(distinct.len() == wiring.states.len(), "two of its states are one input");
        let fits = flow == Flow::Cond || Some(number("num_out_data")?) == output_count.checked_sub(wiring.states.len());
        ensure!(fits, "its outputs must be the stacked ones, and one for each state");
        Ok(wiring)
    }

    /// Refuses subgraphs that do not fit. Each is given by its numbers of variables and of outputs.
    pub fn check_subgraphs(&self, subgraphs: &[[usize; 2]]) -> Result<()> {
        ensure!(
            subgraphs.len() == self.reads.len(),
            "it needs {} subgraphs, not {}",
            self.reads.len(),
            subgraphs.len()
        );
        for (index, (&[variables, outputs], reads)) in subgraphs.iter().zip(&self.reads).enumerate() {
            let needed = if index == 0 && subgraphs.len() > 1 { 1 } else { self.output_count };
            ensure!(variables == reads.len(), "a subgraph of {variables} variables is given {} inputs", reads.len());
            ensure!(outputs == needed, "a subgraph gives {outputs} outputs, where {needed} are needed");
        }
        Ok(())
    }

    /// How many of the first outputs have a row for each step.
    pub fn stacked(&self) -> usize {
        if self.flow == Flow::Cond { 0 } else { self.output_count - self.states.len() }
    }

    /// Where each of these inputs is among the variables of the last subgraph, if that reads them all.
    fn places(&self, inputs: impl IntoIterator<Item = usize>) -> Option<Vec<usize>> {
        inputs.into_iter().map(|input| self.reads.last()?.iter().position(|&read| read == input)).collect()
    }

    /// Whether MXNet's attributes can say it. They cannot if a body passes over a sequence or a state.
    pub fn fits_a_file(&self) -> bool {
        self.places((0..self.flow.sequences()).chain(self.states.iter().copied())).is_some()
    }

    pub(super) fn attributes(&self) -> Vec<(&'static str, String)> {
        let places = |inputs: Vec<usize>| self.places(inputs).unwrap_or_default().write();
        let (reads, stacked) =
            (|subgraph: usize| self.reads[subgraph].write(), ("num_out_data", self.stacked().write()));
        let own = match self.flow {
            Flow::Foreach { sequences } => vec![
                stacked,
                ("in_data_locs", places((0..sequences).collect())),
                ("in_state_locs", places(self.states.clone())),
                ("remain_locs", places((sequences + self.states.len()..self.input_count).collect())),
            ],
            Flow::While { max_iterations } => vec![
                stacked,
                ("max_iterations", max_iterations.write()),
                ("cond_input_locs", reads(0)),
                ("func_input_locs", reads(1)),
                ("func_var_locs", places(self.states.clone())),
            ],
            Flow::Cond => {
                vec![("cond_input_locs", reads(0)), ("then_input_locs", reads(1)), ("else_input_locs", reads(2))]
            }
        };
        [("num_args", (self.input_count + self.reads.len()).write()), ("num_outputs", self.output_count.write())]
            .into_iter()
            .chain(own)
            .collect()
    }
}
