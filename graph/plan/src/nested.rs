//! A plan that runs inside another's job, as the body of a loop or a branch. It works on bytes in host memory.

use std::sync::Arc;

use mxrs_base::bail;
use mxrs_ops::operator::Call;
use mxrs_ops::{Op, Result, op};
use mxrs_storage::{Buffer, Context, HostArray, Spec, View, ViewMut};

use super::compile::{Compiled, PlanInput, PlanOptions, compile};
use super::graph::{Build, Graph};
use super::schedule::{Outside, Segment};

/// A compiled subgraph. It takes its random streams from the calling thread.
pub struct Nested(Compiled);

/// What one pass of a [`Nested`] plan leaves.
pub struct Frame {
    /// The bytes of each output.
    pub outputs: Vec<Arc<Buffer>>,
    arena: Buffer,
}

fn allocate(context: Context, specs: &[Spec]) -> Result<Vec<Buffer>> {
    Ok(specs.iter().map(|spec| Buffer::new(context, spec.bytes())).collect::<Result<_, _>>()?)
}

impl Nested {
    /// Compiles the nodes that `build` appends, as they stand. Only inputs that `are_constant` from pass to pass are
    /// packed beforehand.
    pub fn compile(build: Build<'_>, inputs: &[PlanInput], are_constant: &[bool]) -> Result<Self> {
        let graph = Graph::built(build, inputs.len(), true)?;
        if let Some(node) = graph.first_unsettled() {
            bail!(
                "the shape of {} (node {:?}) depends on values, so it cannot be inside it",
                node.op.name(),
                node.origin
            );
        }
        let compiled = compile(&graph, inputs, PlanOptions::default())?;
        if compiled.packs.iter().flat_map(|pack| &pack.inputs).all(|&input| are_constant[input]) {
            return Ok(Self(compiled));
        }
        compile(&graph, inputs, PlanOptions { packs_in_passing: true, ..PlanOptions::default() }).map(Self)
    }

    /// The shapes and data types of its outputs.
    pub fn outputs(&self) -> &[Spec] {
        &self.0.outputs
    }

    /// The weights in the form that its passes read.
    pub fn pack(&self, context: Context, inputs: &[&[u8]]) -> Result<Vec<HostArray>> {
        let mut packed = Vec::new();
        for pack in &self.0.packs {
            let sources = pack.inputs.iter().map(|&input| View::new(&self.0.inputs[input], inputs[input]));
            packed.extend(pack.run(context, &sources.collect::<Result<Vec<_>, _>>()?)?);
        }
        Ok(packed)
    }

    /// One pass. The plan's inputs are `inputs` and then `states`, which it may update.
    pub fn forward(
        &self,
        context: Context,
        inputs: &[&[u8]],
        states: &mut [&mut [u8]],
        packed: &[HostArray],
    ) -> Result<Frame> {
        let Compiled { inputs: specs, outputs: output_specs, schedule, .. } = &self.0;
        let (mut outputs, mut arena) = (allocate(context, output_specs)?, Buffer::new(context, schedule.arena_bytes)?);
        let mut writable: Vec<_> =
            states.iter_mut().map(|state| &mut **state).chain(outputs.iter_mut().map(|it| &mut **it)).collect();
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for home in &schedule.forward.writes {
            let (spec, at) = match *home {
                Outside::Input(input) => (&specs[input], input - inputs.len()),
                Outside::Output(output) => (&output_specs[output], specs.len() - inputs.len() + output),
                _ => unreachable!("a forward pass writes only states and outputs"),
            };
            writes.push(ViewMut::new(spec, std::mem::take(&mut writable[at]))?);
        }
        for (home, _) in &schedule.forward.reads {
            reads.push(match *home {
                Outside::Input(input) if input < inputs.len() => View::new(&specs[input], inputs[input])?,
                Outside::Input(input) => View::new(&specs[input], writable[input - inputs.len()])?,
                Outside::Packed(index) => packed[index].view(),
                _ => unreachable!("a forward pass reads only inputs and weights"),
            });
        }
        let job = &schedule.forward.job;
        job.run(context, job.draw_streams(), &mut arena, &reads, &mut writes)?;
        Ok(Frame { outputs: outputs.into_iter().map(Arc::new).collect(), arena })
    }

    /// The backward pass of a frame, with all the inputs that it had. It adds each input's gradient to its sum.
    pub fn backward(
        &self,
        context: Context,
        Frame { outputs, mut arena }: Frame,
        inputs: &[&[u8]],
        heads: &[&[u8]],
        sums: &mut [&mut [u8]],
    ) -> Result<()> {
        let Compiled { inputs: input_specs, outputs: output_specs, schedule, gradients: specs, by_rows, .. } = &self.0;
        let mut gradients: Vec<Option<Buffer>> = specs.iter().map(|_| None).collect();
        for Segment { job, reads, writes } in &schedule.backward {
            let gradient = |home: &Outside| if let Outside::Gradient(index) = *home { Some(index) } else { None };
            let written: Vec<_> = writes.iter().filter_map(gradient).collect();
            let mut buffers =
                allocate(context, &written.iter().map(|&index| specs[index].clone()).collect::<Vec<_>>())?;
            let read = |(home, _): &(Outside, _)| match *home {
                Outside::Input(index) => View::new(&input_specs[index], inputs[index]),
                Outside::Output(index) => View::new(&output_specs[index], &outputs[index]),
                Outside::Head(index) => View::new(&output_specs[index], heads[index]),
                Outside::Gradient(index) => View::new(&specs[index], gradients[index].as_deref().unwrap_or_default()),
                Outside::Packed(_) => unreachable!("a plan with a backward pass packs nothing"),
            };
            let writes = written.iter().zip(&mut buffers).map(|(&index, buffer)| ViewMut::new(&specs[index], buffer));
            let (reads, mut writes) =
                (reads.iter().map(read).collect::<Result<Vec<_>, _>>()?, writes.collect::<Result<Vec<_>, _>>()?);
            job.run(context, Vec::new(), &mut arena, &reads, &mut writes)?;
            written.into_iter().zip(buffers).for_each(|(index, buffer)| gradients[index] = Some(buffer));
        }

        let dense = (0..input_specs.len()).map(|input| (Op::from(op::Accumulate), input, input..input + 1));
        let parts = by_rows.iter().zip((input_specs.len()..).step_by(2));
        for (add, input, terms) in dense.chain(parts.map(|(&input, at)| (op::WriteRows::Add.into(), input, at..at + 2)))
        {
            let terms = terms.filter_map(|index| Some(View::new(&specs[index], gradients.get(index)?.as_ref()?)));
            let terms = terms.collect::<Result<Vec<_>, _>>()?;
            if !terms.is_empty() {
                let outputs = &mut [ViewMut::new(&input_specs[input], sums[input])?];
                add.run_any_dtype(Call { context, inputs: &terms, outputs, random: Default::default() })?;
            }
        }
        Ok(())
    }
}
