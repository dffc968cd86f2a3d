//! A table of what a block computes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use mxrs_autograd::internal::{Observed, observe};
use mxrs_autograd::{GradReq, NDArray, Result, Shape, pause};

use crate::parameters::Parameters;

/// A block's layers and sizes, from [`Block::summary`](crate::Block::summary). Print it to see the table.
#[derive(Clone, Debug)]
pub struct Summary {
    rows: Vec<SummaryRow>,
    parameters: usize,
    trainable: usize,
}

/// An input, or one operator that ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SummaryRow {
    /// The name of the layer whose parameters it reads, such as `features.0`. It may be empty.
    pub name: String,
    /// MXNet's name for the operator, or `Input`.
    pub operator: &'static str,
    /// The shapes of what it gives.
    pub outputs: Vec<Shape>,
    /// The number of values in the parameters that it is the first to read.
    pub parameters: usize,
    /// The floating-point operations of a layer that is bound by them, and zero for the others.
    pub flops: f64,
}

impl Summary {
    pub(crate) fn of(
        parameters: &Parameters,
        inputs: &[&NDArray],
        forward: &dyn Fn(&[NDArray]) -> Result<Vec<NDArray>>,
    ) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
        let run = || observe(|| pause(|| forward(&inputs)));
        // Initializers run operators too.
        if parameters.iter().any(|(_, parameter)| parameter.stored().is_none()) {
            run().0?;
        }
        let (outputs, calls) = run();
        outputs?;

        let mut summary = Self { rows: Vec::new(), parameters: 0, trainable: 0 };
        let (mut named, mut carried) = (Vec::new(), HashMap::new());
        for (name, parameter) in parameters.iter() {
            let Some(array) = parameter.stored() else { continue };
            let size = array.spec().size();
            summary.parameters += size;
            summary.trainable += if parameter.grad_req() == GradReq::Null { 0 } else { size };
            for replica in parameter.replicas() {
                carried.insert(replica.array()?.version(), BTreeSet::from([named.len()]));
            }
            named.push((name, size));
        }
        summary.rows.extend(inputs.iter().map(|input| SummaryRow {
            name: String::new(),
            operator: "Input",
            outputs: vec![input.shape().clone()],
            parameters: 0,
            flops: 0.0,
        }));
        summary.add_rows(calls, &named, carried);
        Ok(summary)
    }

    /// `carried` has the parameters behind each array that depends on no input. Work on those alone gets no row.
    fn add_rows(&mut self, calls: Vec<Observed>, named: &[(&str, usize)], mut carried: HashMap<u64, BTreeSet<usize>>) {
        let mut counted = HashSet::new();
        for Observed { name, op, inputs, outputs, .. } in calls {
            let read: BTreeSet<_> = inputs.iter().filter_map(|(id, _)| carried.get(id)).flatten().copied().collect();
            if inputs.iter().all(|(id, _)| carried.contains_key(id)) {
                carried.extend(outputs.iter().map(|(id, _)| (*id, read.clone())));
                continue;
            }
            let owner = read.first().and_then(|&first| named[first].0.rsplit_once('.')).map(|(layer, _)| layer);
            self.rows.push(SummaryRow {
                name: name.unwrap_or_else(|| owner.unwrap_or_default().into()),
                operator: op.name(),
                outputs: outputs.iter().map(|(_, spec)| spec.shape().clone()).collect(),
                parameters: read.into_iter().filter(|&at| counted.insert(at)).map(|at| named[at].1).sum(),
                flops: op.flops(&inputs.iter().map(|(_, spec)| spec).collect::<Vec<_>>()),
            });
        }
    }

    /// The inputs, and then the operators in the order in which they ran.
    pub fn rows(&self) -> &[SummaryRow] {
        &self.rows
    }

    /// The number of values in all the parameters and states. A tied one counts once.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// How many of those have a gradient.
    pub fn trainable_parameters(&self) -> usize {
        self.trainable
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |row: &SummaryRow| {
            let shapes: Vec<_> = row.outputs.iter().map(Shape::to_string).collect();
            let name = row.name.escape_debug().to_string();
            [name, row.operator.into(), shapes.join(", "), row.parameters.to_string()]
        };
        let heading = ["Layer", "Operator", "Output", "Parameters"].map(String::from);
        let lines: Vec<_> = [heading].into_iter().chain(self.rows.iter().map(cells)).collect();
        // The formatter takes no greater width.
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count().min(999)).max().unwrap_or(0);
        let [a, b, c, d] = [0, 1, 2, 3].map(width);
        for [name, operator, output, parameters] in &lines {
            writeln!(f, "{name:a$}  {operator:b$}  {output:c$}  {parameters:>d$}")?;
        }
        let megaflops = self.rows.iter().fold(0.0, |sum, row| sum + row.flops) / 1e6;
        write!(f, "{} parameters, {} of them trainable; {megaflops:.1} MFLOP", self.parameters, self.trainable)
    }
}
