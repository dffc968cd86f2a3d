//! Arrays that an operator makes from nothing.

use mxrs_ops::integers::check_filling;
use mxrs_ops::{Result, op};
use mxrs_storage::{Context, DType, Shape};

use crate::ndarray::NDArray;

impl NDArray {
    /// An array with one value throughout. An integer type must be able to hold it.
    pub fn full(shape: impl Into<Shape>, value: f64, dtype: DType, context: Context) -> Result<Self> {
        check_filling(dtype, value)?;
        Self::generate(op::Full::new(shape.into().to_vec(), value).dtype(dtype), context)
    }

    /// Zeros, in float32.
    pub fn zeros(shape: impl Into<Shape>, context: Context) -> Result<Self> {
        Self::full(shape, 0.0, DType::F32, context)
    }

    /// Ones, in float32.
    pub fn ones(shape: impl Into<Shape>, context: Context) -> Result<Self> {
        Self::full(shape, 1.0, DType::F32, context)
    }

    /// Random float32 values from `low` up to but not including `high`.
    pub fn uniform(low: f64, high: f64, shape: impl Into<Shape>, context: Context) -> Result<Self> {
        Self::generate(op::RandomUniform::new(shape.into().to_vec()).low(low).high(high), context)
    }

    /// Random float32 values from a normal distribution.
    pub fn normal(mean: f64, deviation: f64, shape: impl Into<Shape>, context: Context) -> Result<Self> {
        Self::generate(op::RandomNormal::new(shape.into().to_vec()).loc(mean).scale(deviation), context)
    }

    /// Random int32 values from `low` up to but not including `high`.
    pub fn randint(low: isize, high: isize, shape: impl Into<Shape>, context: Context) -> Result<Self> {
        Self::generate(op::RandomInt::new(low, high, shape.into().to_vec()), context)
    }

    /// The float32 identity matrix of this many rows.
    pub fn eye(rows: usize, context: Context) -> Result<Self> {
        Self::generate(op::Eye::new(rows, rows), context)
    }

    /// So many evenly spaced float32 numbers, from `start` up to and including `stop`.
    pub fn linspace(start: f64, stop: f64, count: usize, context: Context) -> Result<Self> {
        Self::generate(op::Linspace::new(start, stop, count), context)
    }

    /// The float32 numbers from `start` up to but not including `stop`.
    pub fn arange(start: f64, stop: f64, step: f64, context: Context) -> Result<Self> {
        Self::generate(op::Arange::new(start).stop(Some(stop)).step(step), context)
    }
}
