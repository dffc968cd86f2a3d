//! Finds out whether a graph gives the same for a batch as for its parts, one after another.
//!
//! It does if each value either is the same for any batch, or has rows for one item after another, made from that
//! item alone. Shapes show most of that. An operator that is not known to keep items apart is taken to mix them.

use std::collections::HashMap;

use mxrs_gluon::autograd::Op;
use mxrs_gluon::graph::{Inferred, Spec};
use mxrs_gluon::prelude::*;

/// They take all their inputs but the first whole.
const BY_FIRST_INPUT: &str = "\
    BatchNorm _contrib_SyncBatchNorm _contrib_BatchNormWithReLU Convolution Deconvolution FullyConnected Embedding \
    Pooling _contrib_AdaptiveAvgPooling2D _contrib_BilinearResize2D Pad LRN LeakyReLU Dropout InstanceNorm GroupNorm \
    L2Normalization SoftmaxActivation dot _npi_dot depth_to_space space_to_depth one_hot argmax_channel \
    _image_to_tensor _image_normalize";
/// Their other inputs have rows for the same items, or are the same for all.
const BY_ALL_INPUTS: &str = "\
    SoftmaxOutput SVMOutput LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput UpSampling Crop \
    BilinearSampler GridGenerator SpatialTransformer _contrib_MultiBoxDetection _contrib_box_decode batch_dot \
    _contrib_DeformableConvolution _contrib_ModulatedDeformableConvolution where pick slice_like amp_multicast \
    _npi_add _npi_subtract _npi_multiply _npi_true_divide _npi_maximum _npi_minimum _npi_power";
/// Along the first axis they would change its length, or move it.
const SHOWN_BY_SHAPE: &str = "\
    Concat stack SliceChannel _split_v2 slice_axis tile repeat transpose SwapAxis sum mean max min prod norm moments \
    argmax argmin _npi_concatenate _npi_stack _npi_transpose _npi_sum _npi_mean _npi_max _npi_min _npi_argmax";
/// They work along `axis`, which is the last unless it is given, and may keep the shape.
const ALONG_AN_AXIS: &str = "softmax log_softmax softmin LayerNorm sort argsort topk reverse";

fn is_among(op: &Op, names: &str) -> bool {
    names.split(' ').any(|name| name == op.name())
}

fn attribute(op: &Op, wanted: &str) -> Option<String> {
    op.attributes().into_iter().find(|(key, _)| *key == wanted).map(|(_, text)| text)
}

#[derive(Clone)]
struct Value {
    /// At each size of the batch.
    specs: Vec<Spec>,
    follows_items: bool,
}

impl Value {
    fn varies(&self) -> bool {
        self.specs.iter().any(|spec| *spec != self.specs[0])
    }

    /// How many rows it has for each item, if nothing else about its shape follows the batch.
    fn rows(&self, sizes: &[usize]) -> Option<usize> {
        let (first, rest) = self.specs[0].shape().split_first()?;
        let rows = first / sizes[0];
        let fits = |(spec, size): (&Spec, &usize)| spec.shape().split_first() == Some((&(rows * size), rest));
        (rows > 0 && self.specs.iter().zip(sizes).all(fits)).then_some(rows)
    }
}

fn keeps_items_apart(op: &Op, inputs: &[Value]) -> bool {
    let rank = inputs[0].specs[0].shape().len() as isize;
    let is_later_axis = |axis: &str| axis.parse::<isize>().is_ok_and(|axis| axis != 0 && axis != -rank);
    if is_among(op, ALONG_AN_AXIS) {
        let axes = attribute(op, "axis").unwrap_or("-1".into());
        return axes.split(['(', ')', ',', ' ']).filter(|axis| !axis.is_empty()).all(is_later_axis);
    }
    match op.name() {
        "slice" => attribute(op, "step").is_none_or(|steps| !steps.starts_with("(-")),
        "_contrib_box_nms" => rank > 2,
        _ if is_among(op, BY_FIRST_INPUT) => inputs[1..].iter().all(|input| !input.follows_items),
        name => {
            op.is_elementwise()
                || name.starts_with("broadcast_")
                || is_among(op, BY_ALL_INPUTS)
                || is_among(op, SHOWN_BY_SHAPE)
        }
    }
}

/// For each output, whether it has rows for each item; the others are the same for any batch. `None` if the batch
/// must go through whole.
///
/// `inferred` is for each of `sizes`: those of the parts, and that of the whole.
pub fn outputs_by_item(symbol: &Symbol, sizes: &[usize], inferred: &[Inferred]) -> Option<Vec<bool>> {
    let mut variables = HashMap::<_, Vec<_>>::new();
    for (name, spec) in inferred.iter().flat_map(|it| it.arguments.iter().chain(&it.auxiliary_states)) {
        variables.entry(name.as_str()).or_default().push(spec.clone());
    }
    let variable = |name: &str| {
        let value = Value { specs: variables.get(name).cloned().unwrap_or_default(), follows_items: false };
        Ok(Value { follows_items: value.varies(), ..value })
    };
    let outputs = symbol.evaluate(variable, |_, op, inputs| {
        apply(op, inputs, sizes).ok_or_else(|| Error::Invalid("it may mix the items of a batch".into()))
    });
    Some(outputs.ok()?.iter().map(|output| output.follows_items).collect())
}

fn apply(op: &Op, inputs: &[Value], sizes: &[usize]) -> Option<Vec<Value>> {
    let at_size = |at: usize| op.outputs(&inputs.iter().map(|it| it.specs.get(at)).collect::<Option<Vec<_>>>()?).ok();
    let specs = (0..sizes.len()).map(at_size).collect::<Option<Vec<_>>>()?;
    // These read only the shape of their last input.
    let reads_shape = matches!(op.name(), "_contrib_MultiBoxPrior" | "slice_like");
    let read = &inputs[..inputs.len() - usize::from(reads_shape)];
    let follows_items = read.iter().any(|input| input.follows_items);
    let output = |index: usize| {
        let value = Value { specs: specs.iter().map(|all| all[index].clone()).collect(), follows_items };
        if !follows_items {
            return (!value.varies()).then_some(value);
        }
        let rows = value.rows(sizes)?;
        let same_rows = read.iter().filter(|it| it.follows_items).all(|input| input.rows(sizes) == Some(rows));
        (op.is_reshape() || (same_rows && keeps_items_apart(op, inputs))).then_some(value)
    };
    (0..op.output_count()).map(output).collect::<Option<_>>().filter(|_| !op.in_mode(false).is_random())
}
