//! The options of a conversion to ONNX, and the inputs' shapes that they leave out.

use anyhow::{Context as _, Result, bail};
use clap::Args;
use mxrs_gluon::graph::analysis::{Fitting, Roles, Specs, sort_numbered};
use mxrs_gluon::graph::{Checkpoint, OnnxOptions, Spec};
use mxrs_gluon::prelude::*;

use crate::onnx::Sizes;
use crate::options::NamedShape;
use crate::takes;

#[derive(Args)]
#[command(next_help_heading = "ONNX")]
pub struct Onnx {
    /// An input's shape, such as data=1,3,224,224 [default: the one that the graph declares]
    #[arg(long, value_name = "NAME=SHAPE", value_parser = NamedShape::parse_any)]
    shape: Vec<NamedShape>,
    /// An input's data type, such as data=float16 [default: the declared one, float32 or the weights']
    #[arg(long, value_name = "NAME=TYPE", value_parser = named_dtype)]
    dtype: Vec<(String, DType)>,
    /// Lets an axis have any length, as in data:1=batch or data:2=height [default: axis 0 is the batch]
    #[arg(long, value_name = "NAME:AXIS=SYMBOL", value_parser = named_axis)]
    symbolic: Vec<(String, usize, String)>,
    /// Makes a model that takes exactly the given shapes
    #[arg(long, conflicts_with = "symbolic")]
    fixed_shapes: bool,
    /// Writes the weights to OUTPUT.data, where they go anyway past 2 GiB
    #[arg(long)]
    external_data: bool,
}

fn named_dtype(text: &str) -> Result<(String, DType)> {
    let (name, dtype) = text.rsplit_once('=').context("write it as NAME=float16")?;
    Ok((name.into(), dtype.parse()?))
}

fn named_axis(text: &str) -> Result<(String, usize, String)> {
    let parts = text.rsplit_once('=').and_then(|(place, symbol)| {
        let (name, axis) = place.rsplit_once(':')?;
        Some((name.into(), axis.parse().ok()?, symbol.into()))
    });
    parts.context("write it as NAME:1=batch")
}

impl Onnx {
    pub fn is_used(&self) -> bool {
        !self.shape.is_empty() || self.is_for_export()
    }

    pub fn is_for_export(&self) -> bool {
        self.dtype.len() + self.symbolic.len() > 0 || self.fixed_shapes || self.external_data
    }

    pub fn sizes(&self) -> Sizes {
        NamedShape::sizes(&self.shape)
    }

    /// Whether the weights get a file of their own, as they do near the 2 GiB that a model's file can hold.
    pub fn may_write_data(&self, checkpoint: &Checkpoint) -> bool {
        self.external_data || checkpoint.arrays.values().map(|array| array.spec().bytes()).sum::<usize>() > 1 << 30
    }

    /// `image` is what a classifier's side file says that it takes.
    pub fn options(&self, checkpoint: &Checkpoint, image: Option<[usize; 3]>) -> Result<OnnxOptions> {
        let mut options = OnnxOptions::new().external_data(self.external_data);
        let mut inputs = self.inputs(checkpoint, image)?;
        sort_numbered(&mut inputs, |(name, _)| name);
        for (name, shape) in inputs {
            options = options.input(name, shape);
        }
        for (name, dtype) in &self.dtype {
            options = options.dtype(name, *dtype);
        }
        for (name, axis, symbol) in &self.symbolic {
            options = options.symbolic_axis(name, *axis, symbol);
        }
        Ok(if self.fixed_shapes { options.fixed_shapes() } else { options })
    }

    /// The given inputs, and then those whose shapes follow from them or are declared.
    fn inputs(&self, checkpoint: &Checkpoint, image: Option<[usize; 3]>) -> Result<Vec<(String, Shape)>> {
        let (roles, symbol) = (Roles::of(checkpoint), checkpoint.symbol.without_labels(|_| true)?);
        let mut inputs: Vec<_> = self.shape.iter().map(|given| (given.name.clone(), given.shape.clone())).collect();
        if let ([], [name], Some([channels, height, width])) = (&inputs[..], &roles.inputs[..], image) {
            inputs.push((name.clone(), [1, channels, height, width].into()));
        }
        // The export names a variable that the graph lacks, which is likelier to be the fault than one that is left
        // out.
        let arguments = checkpoint.symbol.list_arguments();
        if inputs.iter().any(|(name, _)| !arguments.contains(name)) {
            return Ok(inputs);
        }
        let (variables, fitting) = (symbol.internals(), Fitting::new(symbol, checkpoint, &roles));
        let mut implied = implied_by(&fitting, &inputs);
        for name in roles.inputs.iter().chain(&roles.begin_states) {
            if inputs.iter().any(|(given, _)| given == name) {
                continue;
            }
            if let Some(spec) = implied.get(name) {
                inputs.push((name.clone(), spec.shape().clone()));
            } else if let Some(shape) = variables.output(name).ok().and_then(|variable| declared_shape(&variable)) {
                inputs.push((name.clone(), shape));
                implied = implied_by(&fitting, &inputs);
            } else if roles.inputs.contains(name) {
                let taken = takes::describe(checkpoint, &roles, name, &Specs::new());
                let advice = taken.map_or(String::new(), |taken| format!(". It takes {taken}"));
                bail!(
                    "the graph does not say what shape {name:?} has; give its lengths with --shape {name}=N,…{advice}"
                );
            } else {
                // A state's shape follows from inputs that fit, so the fault is in those if this fails.
                fitting.infer(&specs_of(&inputs, DType::F32))?;
            }
        }
        Ok(inputs)
    }
}

fn specs_of(inputs: &[(String, Shape)], dtype: DType) -> Specs {
    inputs.iter().filter_map(|(name, shape)| Some((name.clone(), Spec::new(shape, dtype).ok()?))).collect()
}

/// Every argument, or none if they do not all follow from these inputs.
fn implied_by(fitting: &Fitting, inputs: &[(String, Shape)]) -> Specs {
    let inferred =
        [DType::F32, DType::F16, DType::F64].into_iter().find_map(|it| fitting.try_infer(&specs_of(inputs, it)));
    inferred.into_iter().flat_map(|inferred| inferred.arguments).collect()
}

/// An open batch counts as one.
fn declared_shape(variable: &Symbol) -> Option<Shape> {
    variable.declared_shape()?.into_iter().enumerate().map(|(axis, len)| len.or((axis == 0).then_some(1))).collect()
}
