use mxrs_base::geometry::Channels;
use mxrs_cpu::elementwise::zip;
use mxrs_cpu::local_norm::{LocalNorm, over_three_quarters};
use mxrs_cpu::memory::Workspace;
use mxrs_cpu::rows::{add_scaled, for_rows};

use super::pooling::{PoolType, Pooling};
use super::resample::image_size;
use crate::op::ScalarKind;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["LRN"], Lrn::parse);
    registry.order("LRN", "alpha beta knorm nsize");
}

attributes! {
    /// `LRN`: divides NCHW images by `(knorm + alpha * mean(x^2))^beta`, with the mean over `nsize` nearby channels.
    #[doc(alias = "LRN")]
    Lrn {
        required { nsize: usize }
        optional {
            /// The default is 1e-4.
            alpha: f64 = 1e-4,
            /// The default is 0.75.
            beta: f64 = 0.75,
            /// The default is 2.
            knorm: f64 = 2.0,
        }
    }
}

impl Lrn {
    fn over(&self, shape: &Shape) -> LocalNorm {
        let (channels, factor) = (Channels::around(shape, 1), self.alpha / self.nsize as f64);
        LocalNorm { channels, reach: self.nsize / 2, offset: self.knorm, factor, exponent: Some(self.beta) }
    }

    /// What is raised to `beta`. It is computed again where it is needed, so that inference need not store it.
    fn norms<T: Float>(&self, kernels: &dyn Kernels<T>, call: &Call<'_, '_>, x: &[T]) -> Result<Workspace<T>> {
        let mut norms = Workspace::new(call.context, x.len())?;
        kernels.local_norm(LocalNorm { exponent: None, ..self.over(call.shape(0)) }, x, &mut norms);
        Ok(norms)
    }

    /// `y = x / norm^beta`
    fn divide<T: Float>(&self, x: &[T], norms: &[T], y: &mut [T]) {
        let exponent = T::from_f64(-self.beta);
        if self.beta == 0.75 {
            zip(x, norms, y, over_three_quarters);
        } else {
            zip(x, norms, y, move |x, norm| x * norm.powf(exponent));
        }
    }

    fn forward<T: Float>(&self, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) -> Result<()> {
        let (how, x) = (self.over(call.shape(0)), call.input(0));
        if kernels.local_norm(how, x, call.output()) {
            self.redo_overflows(how, [x, &self.norms(kernels, &call, x)?], call.output());
        }
        Ok(())
    }

    /// Computes the elements whose squares have overflowed again, in logarithms.
    fn redo_overflows<T: Float>(&self, how: LocalNorm, [x, norms]: [&[T]; 2], y: &mut [T]) {
        let log_factor = how.factor.ln() - 2.0 * T::shrink().ln();
        for_rows(y, how.channels.inner, |plane, y| {
            let first = plane * how.channels.inner;
            for (at, y) in y.iter_mut().enumerate().filter(|(at, _)| norms[first + at].is_infinite()) {
                let squares: f64 = how.window(plane, x).map(|x| (x[at].as_f64() * T::shrink()).powi(2)).sum();
                let x = x[first + at].as_f64();
                *y = T::from_f64((x.abs().ln() - self.beta * (squares.ln() + log_factor)).exp().copysign(x));
            }
        });
    }

    fn backward<T: Float>(&self, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) -> Result<()> {
        let (how, [dy, x]) = (self.over(call.shape(0)), [0, 1].map(|at| call.input::<T>(at)));
        let norms = &*self.norms(kernels, &call, x)?;
        let (mut shares, dx) = (Workspace::<T>::new(call.context, x.len())?, call.output());
        self.divide(dy, norms, dx);
        let (inner, factor) = (how.channels.inner, T::from_f64(-2.0 * self.alpha * self.beta / self.nsize as f64));
        for_rows(&mut shares, inner, |plane, shares| {
            let [direct, x, norms] = [&*dx, x, norms].map(|all| &all[plane * inner..][..inner]);
            (0..inner).for_each(|at| shares[at] = direct[at] * x[at] / norms[at]);
        });
        for_rows(dx, inner, |plane, dx| {
            let mut sums = vec![T::zero(); inner];
            how.window(plane, &shares).for_each(|shares| add_scaled(factor, shares, &mut sums));
            dx.iter_mut().zip(&x[plane * inner..]).zip(sums).for_each(|((dx, &x), sum)| *dx = *dx + x * sum);
        });
        Ok(())
    }
}

const SQUARE: &str = "widen(xs[at]) * widen(xs[at])";

/// C++ that adds a `term` of the elements `at` the channels around one to `sum`.
fn window_sum(term: &str) -> String {
    format!(
        "T sum = 0;
        for (Whole near = -at_most(reach, Whole(channel)); near <= at_most(reach, count - 1 - channel); ++near) {{
          const Whole at = element + near * inner;
          sum += {term};
        }}"
    )
}

impl Lrn {
    /// A map over images that has what [`window_sum`] needs.
    fn windows(&self, x: &Tensor) -> Map {
        let (Channels { count, inner, .. }, shape) = (Channels::around(&x.shape(), 1), x.shape());
        let map =
            Map::over(x).read("x", x).table("xs", x).position("element", &shape).position("channel", &[count, 1, 1]);
        let map = map.whole("reach", self.nsize / 2).whole("count", count).whole("inner", inner);
        map.numbers([("factor", self.alpha / self.nsize as f64), ("beta", self.beta), ("knorm", self.knorm)])
    }
}

impl Operator for Lrn {
    fn name(&self) -> &'static str {
        "LRN"
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        ensure!(self.nsize % 2 == 1, "its nsize {} must be odd", self.nsize);
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        image_size(inputs[0].shape())?;
        same_float(inputs)?;
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.forward(kernels, call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (sum, map) = (window_sum(SQUARE), self.windows(&inputs[0]).write("y", &outputs[0]));
        let shrunk = window_sum("(widen(xs[at]) * shrink<T>()) * (widen(xs[at]) * shrink<T>())");
        let in_logarithms = "exp(log(fabs(x)) - beta * (log(factor * sum) - 2 * log(shrink<T>())))";
        let redo = format!("if (norm == highest<T>()) {{ {shrunk} y = (x < 0 ? -1 : 1) * {in_logarithms}; }}");
        map.run(work, &format!("{sum} const T norm = knorm + factor * sum; y = x * pow(norm, -beta); {redo}"));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(LrnGradient(self.clone()), &[Head(0), Input(0)])?)])
    }
}

#[derive(Debug)]
struct LrnGradient(Lrn);

impl Attributes for LrnGradient {}

impl Operator for LrnGradient {
    fn name(&self) -> &'static str {
        "_mxrs_lrn_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.0.backward(kernels, call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let norms = work.scratch(&inputs[1].shape(), inputs[1].computed());
        let squares = window_sum(SQUARE);
        self.0.windows(&inputs[1]).write("norm", &norms).run(work, &format!("{squares} norm = knorm + factor * sum;"));
        let sum = window_sum("widen(heads[at]) * widen(xs[at]) * pow(widen(norms[at]), -beta - 1)");
        let map = self.0.windows(&inputs[1]).table("heads", &inputs[0]).table("norms", &norms).write("dx", &outputs[0]);
        let direct = "widen(heads[element]) * pow(widen(norms[element]), -beta)";
        map.run(work, &format!("{sum} dx = {direct} - 2 * factor * beta * x * sum;"));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (Lrn { nsize, alpha, beta, knorm }, head, x) = (self.0.clone(), Input(0), Input(1));
        let around = |g: &mut Rule<'_>, terms: Slot| {
            let Channels { outer, count, inner } = Channels::around(&g.shape(terms), 1);
            let reach = (nsize / 2).min(count);
            let sums = Pooling::new().pool_type(PoolType::Sum).kernel([2 * reach + 1, 1]).pad([reach, 0]);
            let sums = g.reshape(terms, [outer, 1, count, inner].into()).and_then(|terms| g.apply(sums, &[terms]))?;
            g.scale(sums, alpha / nsize as f64).and_then(|mean| g.reshape(mean, g.shape(terms)))
        };
        let squares = g.mul(x, x).and_then(|squares| around(g, squares))?;
        let norms = g.apply(ScalarKind::Plus.by(knorm), &[squares])?;
        let direct = g.apply(ScalarKind::Power.by(-beta), &[norms]).and_then(|factor| g.mul(head, factor))?;
        let others = g.mul(direct, x).and_then(|terms| g.div(terms, norms)).and_then(|terms| around(g, terms))?;
        let through_norms = g.mul(others, x).and_then(|product| g.scale(product, 2.0 * beta))?;
        let slope = g.sub(direct, through_norms)?;
        g.back_through_steps(&[slope])
    }
}
