//! MXNet's conversions between floats and integers. Integers come with the least and the greatest value of their range.

use mxrs_base::number::typed;
use mxrs_storage::View;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_quantize"], Quantize::parse);
    registry.add(&["_contrib_quantize_v2"], QuantizeV2::parse);
    registry.add(&["_contrib_dequantize"], Dequantize::parse);
    registry.add(&["_contrib_requantize"], Requantize::parse);
}

choice! {
    /// The type of quantised values.
    QuantizedType {
        /// Unsigned if the calibrated range has nothing negative.
        Auto = "auto",
        Int8 = "int8",
        Uint8 = "uint8",
    }
}

attributes! {
    /// `_contrib_quantize`: float32 to bytes, for a range that is given as two inputs.
    Quantize {
        optional {
            /// The default is uint8.
            out_type: QuantizedType = QuantizedType::Uint8,
        }
    }
}

attributes! {
    /// `_contrib_quantize_v2`: float32 to bytes, for the calibrated range or else that of the values.
    QuantizeV2 {
        optional {
            /// The default is int8.
            out_type: QuantizedType = QuantizedType::Int8,
            /// The least value that calibration saw.
            min_calib_range: Option<f64> = None,
            /// The greatest.
            max_calib_range: Option<f64> = None,
        }
    }
}

attributes! {
    /// `_contrib_dequantize`: integers and their range to float32.
    Dequantize { ignored { "out_type" } }
}

attributes! {
    /// `_contrib_requantize`: int32 and its range to bytes, for the calibrated range or else that of the values.
    Requantize {
        optional {
            /// The default is int8.
            out_type: QuantizedType = QuantizedType::Int8,
            /// The least value that calibration saw.
            min_calib_range: Option<f64> = None,
            /// The greatest.
            max_calib_range: Option<f64> = None,
        }
    }
}

const WITH_RANGE: &[&str] = &["data", "min_range", "max_range"];
const OUTPUTS: &[&str] = &["output", "min_output", "max_output"];
const OF_RANGES: Properties =
    Properties { weight_type: WeightType::Fixed(DType::F32), keeps_shape: true, ..Properties::NONE };

impl QuantizedType {
    /// For a range that starts at `least`, if it has been calibrated.
    pub fn dtype(self, least: Option<f64>) -> DType {
        let is_unsigned = self == Self::Uint8 || (self == Self::Auto && least.is_some_and(|least| least >= 0.0));
        if is_unsigned { DType::U8 } else { DType::I8 }
    }

    /// The number of steps from zero to the end of a range, by which MXNet reads integers of this type.
    pub fn steps(dtype: DType) -> f64 {
        if dtype == DType::I32 {
            i32::MAX.into()
        } else if dtype == DType::U8 {
            255.5
        } else {
            127.5
        }
    }
}

fn given_range(inputs: &[View<'_>]) -> [f32; 2] {
    [1, 2].map(|input| typed(inputs[input].bytes())[0])
}

fn size_of_range(range: [f32; 2]) -> f32 {
    range[0].abs().max(range[1].abs())
}

fn with_range(op: &dyn Operator, inputs: &[&Spec], taken: &[DType]) -> Result<()> {
    check_weights(op, inputs)?;
    ensure!(taken.contains(&inputs[0].dtype()), "it does not take {}", inputs[0].dtype());
    only_f32(&inputs[1..])
}

fn quantized(data: &Spec, dtype: DType) -> Result<Specs> {
    Ok(smallvec![Spec::new(data.shape(), dtype)?, Spec::new([1], DType::F32)?, Spec::new([1], DType::F32)?])
}

/// The end of the range, or else of the values, is so many `steps` from zero.
fn write_bytes(call: &mut Call<'_, '_>, values: &[f32], range: Option<[f32; 2]>, steps: fn(DType) -> f64) {
    let own = || [f32::min, f32::max].map(|end| values.iter().copied().reduce(end).unwrap_or(0.0));
    let (range, dtype) = (range.unwrap_or_else(own), call.outputs[0].spec().dtype());
    let (size, is_signed) = (size_of_range(range), dtype == DType::I8);
    let level = |x: f32| (x * (steps(dtype) as f32 / size)).round_ties_even();
    for (byte, &x) in call.output::<u8>().iter_mut().zip(values) {
        *byte = if is_signed { (level(x) as i8).cast_unsigned() } else { level(x) as u8 };
    }
    for (output, end) in call.outputs[1..].iter_mut().zip(if is_signed { [-size, size] } else { range }) {
        output.bytes().copy_from_slice(&end.to_ne_bytes());
    }
}

fn whole_steps(dtype: DType) -> f64 {
    QuantizedType::steps(dtype).floor()
}

fn calibrated(least: Option<f64>, most: Option<f64>) -> Option<[f32; 2]> {
    Some([least? as f32, most? as f32])
}

fn dequantize(inputs: &[View<'_>], values: &mut [f32]) {
    let (dtype, bytes) = (inputs[0].dtype(), inputs[0].bytes());
    let scale = size_of_range(given_range(inputs)) / QuantizedType::steps(dtype) as f32;
    let mut write =
        |integers: &mut dyn Iterator<Item = f32>| values.iter_mut().zip(integers).for_each(|(y, x)| *y = x * scale);
    with_stored!(dtype, T => write(&mut typed::<T>(bytes).iter().map(|x| x.as_f64() as f32)));
}

impl Operator for Quantize {
    fn name(&self) -> &'static str {
        "_contrib_quantize"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(WITH_RANGE).with_outputs(OUTPUTS)
    }

    fn properties(&self) -> Properties {
        OF_RANGES
    }

    fn weight_shapes(&self, _: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[1].into(); 2])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        with_range(self, inputs, &[DType::F32])?;
        quantized(inputs[0], self.out_type.dtype(None))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (values, range) = (call.input(0), given_range(call.inputs));
        write_bytes(&mut call, values, Some(range), whole_steps);
        Ok(())
    }
}

impl Operator for QuantizeV2 {
    fn name(&self) -> &'static str {
        "_contrib_quantize_v2"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(OUTPUTS)
    }

    fn properties(&self) -> Properties {
        OF_RANGES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        only_f32(inputs)?;
        quantized(inputs[0], self.out_type.dtype(self.min_calib_range))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (values, range) = (call.input(0), calibrated(self.min_calib_range, self.max_calib_range));
        write_bytes(&mut call, values, range, QuantizedType::steps);
        Ok(())
    }
}

impl Operator for Dequantize {
    fn name(&self) -> &'static str {
        "_contrib_dequantize"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(WITH_RANGE)
    }

    fn properties(&self) -> Properties {
        OF_RANGES
    }

    fn weight_shapes(&self, _: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[1].into(); 2])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        with_range(self, inputs, &[DType::I8, DType::U8, DType::I32])?;
        output(inputs[0].shape(), DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        dequantize(call.inputs, call.output());
        Ok(())
    }
}

impl Operator for Requantize {
    fn name(&self) -> &'static str {
        "_contrib_requantize"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(WITH_RANGE).with_outputs(OUTPUTS)
    }

    fn properties(&self) -> Properties {
        OF_RANGES
    }

    fn weight_shapes(&self, _: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[1].into(); 2])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        with_range(self, inputs, &[DType::I32])?;
        quantized(inputs[0], self.out_type.dtype(self.min_calib_range))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let mut values = mxrs_storage::heap::filled(0.0, call.shape(0).size())?;
        dequantize(call.inputs, &mut values);
        write_bytes(&mut call, &values, calibrated(self.min_calib_range, self.max_calib_range), whole_steps);
        Ok(())
    }
}
