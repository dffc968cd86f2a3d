//! What optimizers and trainers are made of. These appear in no symbol file.

use std::ops::Range;

use mxrs_base::optimizer::{Formula, Rates};
use mxrs_cpu::elementwise::for_chunks;
use mxrs_cuda::kernels::optimizer;

use super::prelude::*;
use crate::array::Array;
use crate::support::Support;

/// One pass that changes a weight and its states in place. Its inputs are the gradient, the weight and the states.
///
/// If the gradient holds a failure, the step is skipped and the others stay good.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[must_use]
pub struct OptimizerStep {
    formula: Formula,
    rates: Rates,
    is_lazy: bool,
    /// The gradient's, if the other rows can be passed over.
    support: Option<Support>,
}

impl OptimizerStep {
    /// A step without decay, rescaling or clipping.
    pub fn new(formula: Formula, lr: f64) -> Self {
        Self { formula, rates: Rates { lr, wd: 0.0, rescale: 1.0, clip: f64::INFINITY }, is_lazy: false, support: None }
    }

    /// Weight decay.
    pub fn wd(mut self, wd: f64) -> Self {
        self.rates.wd = wd;
        self
    }

    /// Multiplies the gradient first.
    pub fn rescale_grad(mut self, factor: f64) -> Self {
        self.rates.rescale = factor;
        self
    }

    /// Then bounds the size of each of its elements.
    pub fn clip_gradient(mut self, bound: Option<f64>) -> Self {
        self.rates.clip = bound.unwrap_or(f64::INFINITY);
        self
    }

    /// Leaves alone the rows whose gradient is zero, and their states. A formula that takes the weight's norm does not.
    pub fn lazy(self, is_lazy: bool) -> Self {
        Self { is_lazy: is_lazy && !matches!(self.formula, Formula::Lamb { .. } | Formula::Lars { .. }), ..self }
    }

    /// For this gradient. If only some of its rows were written, the step may then cost no more than those.
    pub fn for_gradient(self, gradient: &Array) -> Self {
        let ignores_zeros = match self.formula {
            Formula::Sgd { momentum: None } => true,
            Formula::Signum { momentum: None, wd_lh } => wd_lh == 0.0,
            Formula::AdaGrad { eps } => eps > 0.0,
            _ => false,
        };
        let skips = self.is_lazy || (ignores_zeros && self.rates.wd == 0.0);
        Self { support: skips.then(|| gradient.support()).flatten(), ..self }
    }

    /// The runs of rows that the step changes, unless it takes the weight whole.
    fn runs<T: Float>(&self, gradient: &[T], rows: usize) -> Option<Vec<Range<usize>>> {
        // Many short runs on one thread would take longer than one pass on all.
        let known =
            self.support.as_ref().and_then(Support::rows).filter(|known| self.is_lazy || known.len() < rows / 4);
        let mut changed = known.map(|known| known.to_vec()).or(self.is_lazy.then(|| (0..rows).collect()))?;
        let width = gradient.len() / rows;
        changed.retain(|row| gradient[row * width..][..width].iter().any(|x| x.is_true()));
        let runs = changed.chunk_by(|row, next| row + 1 == *next);
        Some(runs.map(|run| run[0] * width..(run[0] + run.len()) * width).collect())
    }

    fn take<T: Float>(&self, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) {
        let (gradient, rows) = (call.input::<T>(0), call.shape(0).first().copied().unwrap_or(1));
        let Some(runs) = self.runs(gradient, rows) else {
            return kernels.optimizer_step(self.formula, self.rates, gradient, call.outputs());
        };
        for run in runs {
            let parts = call.outputs().map(|whole| whole.get_mut(run.clone()).unwrap_or_default());
            kernels.optimizer_step(self.formula, self.rates, &gradient[run], parts);
        }
    }
}

impl Attributes for OptimizerStep {}

impl Operator for OptimizerStep {
    fn name(&self) -> &'static str {
        "_mxrs_optimizer_step"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["grad", "weight", "state0", "state1", "state2"][..2 + self.formula.state_count()])
            .with_updated_count(1 + self.formula.state_count())
            .with_outputs(&[])
    }

    fn check(&self) -> Result<()> {
        let Rates { lr, wd, rescale, clip } = self.rates;
        for (name, value) in [("learning rate", lr), ("weight decay", wd), ("rescale_grad", rescale)] {
            ensure!(value.is_finite(), "its {name} is {value}");
        }
        ensure!(clip >= 0.0, "its clip_gradient must not be negative");
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_shape(inputs)?;
        same_float(inputs)?;
        Ok(Specs::new())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.take(kernels, call));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        if self.is_lazy {
            return work.go_through_host();
        }
        optimizer::step(work, self.formula, self.rates, &inputs[0], outputs);
        Ok(())
    }
}

/// Brings the float32 `master` of a float16 `weight` up to date, where something else has written to the weight.
///
/// An element that still rounds to the weight's keeps its further bits.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct RefreshMaster;

impl Attributes for RefreshMaster {}

impl Operator for RefreshMaster {
    fn name(&self) -> &'static str {
        "_mxrs_refresh_master"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["weight", "master"]).with_updated_count(1).with_outputs(&[])
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_shape(inputs)?;
        ensure!(
            inputs[0].dtype().is_half() && inputs[1].dtype() == DType::F32,
            "it takes a float of 16 bits and float32"
        );
        Ok(Specs::new())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        mxrs_base::with_type!(call.inputs[0].dtype(), T => {
            let weight = call.input::<T>(0);
            for_chunks(call.output::<f32>(), |start, master| {
                for (master, &weight) in master.iter_mut().zip(&weight[start..]) {
                    if T::from_f32(*master) != weight {
                        *master = weight.to_f32();
                    }
                }
            });
        }, [F16 => mxrs_storage::f16, BF16 => mxrs_storage::bf16], F32 | F64 | U8 | I8 | I32 | I64 | Bool);
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let map = Map::over(&outputs[0]).read("weight", &inputs[0]).update("master", &outputs[0]);
        map.run(work, "if (rounded_to_half(master) != weight) master = weight;");
        Ok(())
    }
}

/// The sum of the squares of all the elements, in float64, where those of narrower types cannot overflow.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct SumOfSquares;

impl Attributes for SumOfSquares {}

impl Operator for SumOfSquares {
    fn name(&self) -> &'static str {
        "_mxrs_sum_of_squares"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        output([1], DType::F64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let sum = with_kernels!(call.dtype(), kernels => kernels.sum_of_squares(call.input(0)));
        call.output().fill(sum);
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let x = inputs[0].flat();
        let totals = Map::new(&x.shape(), DType::F64).read("x", &x).fold(work, &[true], Total::Sum, "T(x) * x");
        Map::over(&outputs[0]).totals(&totals).write("y", &outputs[0]).run(work, "y = total.value;");
        Ok(())
    }
}
