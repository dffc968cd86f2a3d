//! Checks and runs the rule of one node of the tape.

use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_ops::operator::{Kernel, Slot};
use mxrs_ops::{Array, Delta, Error, Op, Result, Rows, op};
use smallvec::SmallVec;

use crate::invoke::{by_product, invoke_step};
use crate::ndarray::NDArray;
use crate::tape::{Kept, Links, Node, Rule};

/// What becomes of the record.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Record {
    Freed,
    Retained,
    /// Retained, and extended by the walk's own steps.
    Extended,
}

impl Rule {
    /// Its name, and what it keeps.
    fn kept(&self) -> (&'static str, &[Kept]) {
        match self {
            Self::Operator { op, kept, .. } => (op.name(), kept),
            Self::Function { name, kept, .. } => (name, kept),
            _ => ("", &[]),
        }
    }

    pub(crate) fn check(&self, record: Record) -> Result<()> {
        let (name, kept) = self.kept();
        let unchanged = kept.iter().all(|kept| kept.values.is_intact());
        ensure!(unchanged, "{name} needs an array for its gradient that was overwritten after the forward pass");
        match self {
            Self::Missing(reason) => Err(Error::Invalid(reason.clone())),
            Self::Plan(saved) if record == Record::Extended => saved.inputs().map(drop),
            Self::Plan(saved) => saved.check_unchanged(),
            _ => Ok(()),
        }
    }

    /// Adds the versions of the arrays that it reads, which tell their memory from any other.
    pub(crate) fn note_reads(&self, versions: &mut impl Extend<u64>) {
        match self {
            Self::Plan(saved) => versions.extend(saved.kept_versions()),
            _ => versions.extend(self.kept().1.iter().map(|kept| kept.values.version())),
        }
    }

    pub(crate) fn reaches(&self, input: usize) -> bool {
        match self {
            Self::Operator { steps, .. } => steps.reaches(input),
            Self::Plan(saved) => saved.reaches(input),
            Self::Constant => false,
            Self::Function { .. } | Self::Missing(_) | Self::Transfer(_) => true,
        }
    }

    /// A kept array, with the history that it had if the pass is being recorded.
    fn restore(&self, kept: &Kept, node: &Arc<Node>, inputs: &Links, record: Record) -> NDArray {
        let link = match kept.slot {
            _ if record != Record::Extended => None,
            Slot::Input(index) => inputs[index].clone(),
            Slot::Output(index) if index < node.output_count() => node.link(index),
            // Dropout's mask depends on no input.
            _ if matches!(self, Self::Operator { op, .. } if op.properties().is_random && op.ports().input_count == 1) => {
                None
            }
            _ => return by_product(self.kept().0, kept.values.array(), inputs),
        };
        NDArray::from_linked((kept.values.array(), link))
    }

    /// Pushes the work, and returns each input's gradient. A plan writes straight to the `targets` that it is given.
    pub(crate) fn run(
        &self,
        node: &Arc<Node>,
        inputs: &Links,
        heads: &[Option<NDArray>],
        targets: &[Option<Array>],
        record: Record,
    ) -> Result<Vec<Option<Delta<NDArray>>>> {
        // An output that no gradient reached has a gradient of zero.
        let head = |index: usize| heads[index].clone().map_or_else(|| node.zeros(index).map(NDArray::from), Ok);
        let all_heads = || (0..heads.len()).map(head).collect::<Result<Vec<_>>>();
        let restore = |kept: &Kept| self.restore(kept, node, inputs, record);
        match self {
            Self::Operator { op, steps, kept } => {
                let fetch = |(): &mut (), slot| match slot {
                    Slot::Head(index) => head(index).map(Delta::Dense),
                    _ => Ok(Delta::Dense(restore(
                        kept.iter().find(|kept| kept.slot == slot).expect("what the steps read was kept"),
                    ))),
                };
                steps.replay(&mut (), fetch, |(), step, operands| {
                    let operands: SmallVec<[_; 5]> =
                        operands.iter().cloned().map(Delta::into_dense).collect::<Result<_>>()?;
                    if let Some(rows) = as_rows(step, &operands)?.filter(|_| record != Record::Extended) {
                        return Ok(vec![Delta::Rows(rows)]);
                    }
                    Ok(invoke_step(op.name(), step, node.context(), &operands)?.into_iter().map(Delta::Dense).collect())
                })
            }
            Self::Function { backward, kept, .. } => {
                let heads = all_heads()?.into_iter().map(NDArray::into_linked).collect::<Result<_>>()?;
                let kept = kept.iter().map(restore).map(NDArray::into_linked).collect::<Result<_>>()?;
                Ok(backward(heads, kept)?
                    .into_iter()
                    .map(|gradient| gradient.map(NDArray::from_linked).map(Delta::Dense))
                    .collect())
            }
            Self::Missing(reason) => Err(Error::Invalid(reason.clone())),
            Self::Constant => Ok(Vec::new()),
            Self::Plan(saved) => {
                let heads: Vec<_> = all_heads()?.iter().map(|head| head.array().cloned()).collect::<Result<_>>()?;
                let gradients = saved.backward(&heads, targets, record == Record::Retained)?;
                Ok(gradients.into_iter().map(|gradient| gradient.map(Delta::map_dense)).collect())
            }
            Self::Transfer(source) => Ok(vec![Some(Delta::Dense(head(0)?.as_in_context(*source)?))]),
        }
    }
}

/// The result of a step that spreads rows over a table of zeros, without that table.
fn as_rows(step: &Op, operands: &[NDArray]) -> Result<Option<Rows>> {
    let ([indices, rows], true) = (operands, step.is::<op::SpreadRows>()) else { return Ok(None) };
    let (specs, part) = ([indices.spec(), rows.spec()], [indices.array()?.clone(), rows.array()?.clone()]);
    let table = step.outputs(&specs)?.remove(0);
    Ok(matches!(step.lower(&specs), Some(Kernel::SpreadRows)).then(|| Rows::new(table, vec![part])))
}
