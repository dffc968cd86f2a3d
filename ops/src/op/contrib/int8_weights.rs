use std::borrow::Cow;

use mxrs_base::number::typed;
use mxrs_int8::quantize_filter;
use mxrs_storage::View;

use crate::array::Array;
use crate::kernel::RoundedWeights;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_mxrs_int8_weights"], Int8Weights::parse);
}

choice! {
    /// What [`Int8Weights`] are made from.
    WeightForm {
        /// Float32 weights, which it rounds filter by filter.
        Float = "float",
        /// Int8 weights, and a scale for each filter.
        Scaled = "scaled",
        /// Int8 weights, and the least and the greatest of those that they were made from, as MXNet stores them.
        Ranged = "ranged",
    }
}

attributes! {
    /// `_mxrs_int8_weights`: float32 weights that are whole multiples, from -128 to 127, of their filter's scale.
    Int8Weights {
        required { form: WeightForm }
        optional {
            /// Whether the multiples for channels 0 and 1, 2 and 3 and so on sum to at most 128 in size. A processor
            /// with only AVX2 multiplies those twice as fast as others.
            paired: bool = false,
        }
    }
}

impl RoundedWeights {
    /// The multiples, and the scale of each filter.
    pub(crate) fn levels<'a>(&self, inputs: &[View<'a>]) -> Result<(Cow<'a, [i8]>, Vec<f32>)> {
        let (shape, floats) = (inputs[0].shape(), |input: usize| typed::<f32>(inputs[input].bytes()));
        let scales = match self.input_count {
            2 => floats(1).to_vec(),
            3 => vec![floats(1)[0].abs().max(floats(2)[0].abs()) / 127.0; shape[0]],
            _ => {
                let (mut levels, depth) = (mxrs_storage::heap::filled(0, shape.size())?, shape.size() / shape[0]);
                let pairing = (shape.iter().skip(2).product(), self.paired);
                let filters = floats(0).chunks(depth).zip(levels.chunks_mut(depth));
                let scales = filters.map(|(weights, levels)| quantize_filter(weights, pairing, levels)).collect();
                return Ok((levels.into(), scales));
            }
        };
        Ok((typed::<i8>(inputs[0].bytes()).into(), scales))
    }
}

impl Int8Weights {
    fn lowered(&self) -> RoundedWeights {
        RoundedWeights { input_count: self.ports().input_count, paired: self.paired }
    }

    /// Rounds float32 weights as this would, and returns the inputs of the [scaled](WeightForm::Scaled) form.
    pub fn round(&self, weights: &Array) -> Result<[Array; 2]> {
        let rounding = Self { form: WeightForm::Float, ..*self };
        rounding.infer(&[weights.spec()])?;
        let ((levels, scales), context) = (
            Array::read_all(&[weights], |views| {
                rounding.lowered().levels(views).map(|(levels, scales)| (levels.into_owned(), scales))
            })?,
            weights.context(),
        );
        Ok([
            Array::from_slice(&levels, weights.shape(), context)?,
            Array::from_slice(&scales, [scales.len()], context)?,
        ])
    }
}

impl Operator for Int8Weights {
    fn name(&self) -> &'static str {
        "_mxrs_int8_weights"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(match self.form {
            WeightForm::Float => &["data"],
            WeightForm::Scaled => &["data", "scale"],
            WeightForm::Ranged => &["data", "min_range", "max_range"],
        })
    }

    fn properties(&self) -> Properties {
        Properties { keeps_shape: true, weight_type: WeightType::Fixed(DType::F32), ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        axis_of(0, data)?;
        Ok(vec![[if self.form == WeightForm::Scaled { data[0] } else { 1 }].into(); self.ports().input_count - 1])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        not_empty(inputs[0].shape())?;
        let (is_stored, dtype) = (self.form != WeightForm::Float, inputs[0].dtype());
        ensure!(!is_stored || dtype == DType::I8, "its weights must be int8, not {dtype}");
        only_f32(&inputs[is_stored.into()..])?;
        output(inputs[0].shape(), DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (levels, scales) = self.lowered().levels(call.inputs)?;
        let depth = levels.len() / scales.len();
        for ((weights, levels), scale) in call.output::<f32>().chunks_mut(depth).zip(levels.chunks(depth)).zip(scales) {
            weights.iter_mut().zip(levels).for_each(|(weight, &level)| *weight = f32::from(level) * scale);
        }
        Ok(())
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Int8Weights(self.lowered()))
    }
}
