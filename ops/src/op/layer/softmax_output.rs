use mxrs_base::geometry::Channels;

use super::softmax::{run_softmax, softmax_gradient, softmax_kernels};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["SoftmaxOutput", "Softmax"], SoftmaxOutput::parse);
}

choice! {
    /// What a loss head divides its gradient by.
    Normalization {
        /// Nothing.
        Null = "null",
        /// The batch size.
        Batch = "batch",
        /// The number of labels that are not ignored, or of elements that are valid.
        Valid = "valid",
    }
}

attributes! {
    /// `SoftmaxOutput`: a softmax whose gradient is that of the cross-entropy with its label, whatever the head.
    SoftmaxOutput {
        optional {
            /// Multiplies the gradient.
            grad_scale: f64 = 1.0,
            /// With `use_ignore`, the label that gives no gradient. The default is -1.
            ignore_label: f64 = -1.0,
            /// Takes the softmax along axis 1, with a label for each position.
            multi_output: bool = false,
            /// Turns `ignore_label` on.
            use_ignore: bool = false,
            /// Takes the softmax along the last axis.
            preserve_shape: bool = false,
            /// The default is none.
            normalization: Normalization = Normalization::Null,
            /// Multiplies the gradient by the head after all.
            out_grad: bool = false,
            /// Moves this share of the label's weight to the other classes.
            smooth_alpha: f64 = 0.0,
        }
        inner {
            unlabelled: bool,
            /// Whether `ignore_label` is a label even without `use_ignore`, which no class matches. Padding has it.
            tolerates_padding: bool,
        }
    }
}

fn is_class(label: f64, count: usize) -> bool {
    (0.0..count as f64).contains(&label)
}

/// The class that a label stands for.
pub(super) fn class_of(label: f64, count: usize) -> Result<usize> {
    ensure!(is_class(label, count), "{}", no_class(label, count));
    Ok(label as usize)
}

fn no_class(label: f64, count: usize) -> String {
    format!("label {label} is not one of the {count} classes")
}

/// The shape of the labels for classes along the last axis.
pub(super) fn one_label_per_row(data: &Shape) -> Result<Vec<Shape>> {
    axis_of(1, data)?;
    Ok(vec![data[..data.len() - 1].into()])
}

impl SoftmaxOutput {
    fn class_axes(&self, shape: &Shape) -> Result<std::ops::Range<usize>> {
        axis_of(1, shape)?;
        Ok(match (self.multi_output, self.preserve_shape) {
            (true, _) => 1..2,
            (_, true) => shape.len() - 1..shape.len(),
            _ => 1..shape.len(),
        })
    }
}

impl Operator for SoftmaxOutput {
    fn name(&self) -> &'static str {
        "SoftmaxOutput"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.unlabelled { &["data"] } else { &["data", "label"] })
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        match data[..] {
            [batch, _, ref image @ ..] if self.multi_output => Ok(vec![[batch, image.iter().product()].into()]),
            _ => one_label_per_row(data),
        }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(&inputs[..1])?;
        let data = inputs[0].shape();
        let labels = Channels::across(data, self.class_axes(data)?).population();
        let Some(label) = inputs.get(1).map(|label| label.shape()) else { return like_first(inputs) };
        // MXNet's label lacks only the last axis even where all of an item is one softmax. It reads the first labels.
        let as_inferred = *label == self.weight_shapes(data)?[0];
        let fits = label == data || label.size() == labels || as_inferred;
        ensure!(fits, "it needs {labels} labels, or one chance for each class");
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = Channels::across(call.shape(0), self.class_axes(call.shape(0))?);
        run_softmax(call, channels)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let shape = inputs[0].shape();
        softmax_kernels(work, Channels::across(&shape, self.class_axes(&shape)?), &inputs[0], &outputs[0])
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if self.unlabelled {
            return Ok(vec![Some(softmax_gradient(g, self.class_axes(&g.shape(Input(0)))?)?)]);
        }
        let label = g.apply(crate::op::Cast::new(DType::F64), &[Input(1)])?;
        let gradient = g.apply(CrossEntropyGradient(self.clone()), &[Output(0), label])?;
        Ok(vec![Some(if self.out_grad { g.mul(gradient, Head(0))? } else { gradient })])
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Unlabelled => (!self.unlabelled).then(|| Self { unlabelled: true, ..*self }.into()),
            Variant::ForFile => self.unlabelled.then(|| Self { unlabelled: false, ..*self }.into()),
            Variant::Tolerant => Some(Self { tolerates_padding: true, ..*self }.into()),
            _ => None,
        }
    }
}

/// From the softmax and f64 labels.
#[derive(Debug)]
struct CrossEntropyGradient(SoftmaxOutput);

impl CrossEntropyGradient {
    /// The chance that the label's class should have, and each of the others.
    fn targets(&self, count: usize) -> [f64; 2] {
        let smooth = if self.0.multi_output { 0.0 } else { self.0.smooth_alpha };
        [1.0 - smooth, smooth / (count as f64 - 1.0).max(1.0)]
    }

    fn compute<T: Float>(&self, channels: Channels, batch: usize, y: &[T], labels: &[f64], dx: &mut [T]) -> Result<()> {
        let (head, Channels { count, inner, .. }) = (&self.0, channels);
        let positions = if head.multi_output { inner } else { 1 };
        let divisor = match head.normalization {
            Normalization::Null => positions,
            Normalization::Batch => batch * positions,
            Normalization::Valid => {
                labels.iter().filter(|label| label.trunc() != head.ignore_label.trunc()).count().max(1)
            }
        };
        let scale = T::from_f64(head.grad_scale / divisor as f64);
        let [hit, miss] = self.targets(count).map(T::from_f64);
        for (position, &label) in labels.iter().take(channels.population()).enumerate() {
            let is_padding = label.trunc() == head.ignore_label.trunc();
            let is_ignored = is_padding && head.use_ignore;
            let is_excused = is_ignored || (is_padding && head.tolerates_padding && !is_class(label, count));
            let label = if is_excused { None } else { Some(class_of(label, count)?) };
            let first = position / inner * count * inner + position % inner;
            for (class, at) in (first..).step_by(inner).take(count).enumerate() {
                let target = if Some(class) == label { hit } else { miss };
                dx[at] = if is_ignored { T::zero() } else { (y[at] - target) * scale };
            }
        }
        Ok(())
    }
}

impl Attributes for CrossEntropyGradient {}

impl Operator for CrossEntropyGradient {
    fn name(&self) -> &'static str {
        "_mxrs_softmax_output_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["output", "label"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (shape, labels) = (call.shape(0), call.input::<f64>(1));
        let channels = Channels::across(shape, self.0.class_axes(shape)?);
        let batch = if self.0.multi_output { shape[0] } else { labels.len() };
        with_float!(call.dtype(), T => {
            let y = call.input::<T>(0);
            if call.shape(1) != shape {
                return self.compute(channels, batch, y, labels, call.output());
            }
            let chances = y.iter().zip(labels).map(|(y, label)| T::from_f64((y.as_f64() - label) * self.0.grad_scale));
            call.output().iter_mut().zip(chances).for_each(|(dx, value): (&mut T, _)| *dx = value);
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (head, shape, labels) = (&self.0, inputs[0].shape(), inputs[1].flat());
        if inputs[1].shape() == shape {
            let map =
                Map::new(&shape, DType::F64).read("y", &inputs[0]).read("label", &inputs[1]).write("dx", &outputs[0]);
            map.number("scale", head.grad_scale).run(work, "dx = (y - label) * scale;");
            return Ok(());
        }
        let channels @ Channels { count, inner, .. } = Channels::across(&shape, head.class_axes(&shape)?);
        let ignoring = |map: Map| map.number_in(DType::F64, "ignored", head.ignore_label.trunc());
        let valid = (head.normalization == Normalization::Valid).then(|| {
            let totals = ignoring(Map::over(&labels)).read("label", &labels).fold(
                work,
                &[true],
                Total::Sum,
                "trunc(label) != ignored",
            );
            let valid = work.scratch(&[1], inputs[0].computed());
            Map::new(&[1], DType::F64)
                .totals(&totals)
                .write("valid", &valid)
                .run(work, "valid = at_least(total.value, 1.0);");
            valid
        });
        let positions = if head.multi_output { inner } else { 1 };
        let batch = if head.multi_output { shape[0] } else { labels.size() };
        let divisor = positions * if head.normalization == Normalization::Batch { batch } else { 1 };
        let ([y, dx], [hit, miss]) =
            ([&inputs[0], &outputs[0]].map(|array| array.by_channel(channels)), self.targets(count));
        let map =
            ignoring(Map::over(&y)).read("y", &y).read("label", &labels.by_channel(Channels { count: 1, ..channels }));
        let map = map
            .write("dx", &dx)
            .position("channel", &[count, 1])
            .whole("count", count)
            .whole("ignores", head.use_ignore.into())
            .whole("tolerates", head.tolerates_padding.into());
        let map = map.read_or("divisor", valid.as_ref(), divisor as f64).numbers([
            ("scale", head.grad_scale),
            ("hit", hit),
            ("miss", miss),
        ]);
        map.checking(move |label| no_class(label, count)).run(
            work,
            "const bool is_padding = trunc(label) == ignored, counts = !(ignores && is_padding);
            if (counts && !(tolerates && is_padding) && !(label >= 0 && label < count)) report(fault, label);
            dx = counts ? (y - (whole(label) == channel ? hit : miss)) * (scale / divisor) : T(0);",
        );
        Ok(())
    }
}
