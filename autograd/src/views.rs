//! Results that NumPy would make views, and that are copies here. A write to one would never reach its source.

use mxrs_ops::Op;

use crate::ndarray::NDArray;

const VIEWS_IN_NUMPY: &[&str] = &[
    "SliceChannel",
    "SwapAxis",
    "_npi_broadcast_to",
    "_npi_diagonal",
    "_npi_dsplit",
    "_npi_flip",
    "_npi_hsplit",
    "_npi_moveaxis",
    "_npi_rollaxis",
    "_npi_rot90",
    "_npi_transpose",
    "_split_v2",
    "broadcast_axis",
    "broadcast_like",
    "broadcast_to",
    "reverse",
    "slice",
    "slice_axis",
    "slice_like",
    "transpose",
];

/// Marks the outputs if they are such copies, or views of one.
pub(crate) fn mark_copies(op: &Op, inputs: &[&NDArray], outputs: &[NDArray]) {
    let Some(source) = inputs.first() else { return };
    let own = Some(op.name()).filter(|name| VIEWS_IN_NUMPY.contains(name));
    if own.is_none() && source.copied_by().is_none() {
        return;
    }
    for output in outputs {
        let is_view = matches!((output.array(), source.array()), (Ok(a), Ok(b)) if a.shares_memory_with(b));
        output.set_copied_by(if is_view { source.copied_by() } else { own });
    }
}
