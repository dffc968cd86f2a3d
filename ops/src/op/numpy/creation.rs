//! Operators that make arrays, and the triangles of matrices.

use super::composite::Steps;
use super::prelude::*;
use crate::attributes::Reader;

/// The output's data type, if it is given. An array is made where its graph runs, whatever `ctx` says.
fn given_dtype(a: &mut Reader<'_, '_>) -> Result<Option<DType>> {
    a.get::<String>("ctx")?;
    a.get("dtype")
}

fn dtype(a: &mut Reader<'_, '_>) -> Result<DType> {
    Ok(given_dtype(a)?.unwrap_or(DType::F32))
}

/// A number that MXNet 1.x writes under the first key, and MXNet 2.0 under the one that `value_type` picks.
fn number(a: &mut Reader<'_, '_>, keys: [&'static str; 4]) -> Result<f64> {
    for key in keys {
        a.get::<f64>(key)?;
    }
    let typed = a.get::<usize>("value_type")?.and_then(|kind| keys[1..].get(kind));
    a.require(typed.unwrap_or(&keys[0]))
}

fn made_by(op: impl Into<Op>) -> Result<Steps> {
    let op = op.into();
    steps(move |g| g.apply(&op, &[]))
}

/// Whether each element is on or below diagonal `k`, with `GreaterEqual`, or on or above it, with `LesserEqual`.
fn triangle(g: &mut Rule<'_>, [rows, columns]: [usize; 2], k: f64, side: Arithmetic) -> Result<Slot> {
    let mut count =
        |start: f64, len: usize| g.apply(op::Arange::new(start).stop(Some(start + len as f64)).dtype(DType::F64), &[]);
    let (limits, positions) = (count(k.clamp(-(rows as f64), columns as f64), rows)?, count(0.0, columns)?);
    let limits = g.reshape(limits, [rows, 1].into())?;
    g.apply(op::Binary::broadcast(side), &[limits, positions]).and_then(|truth| g.as_type(truth, DType::Bool))
}

fn register_constants(registry: &mut Registry) {
    for (name, value) in [("_npi_zeros", Some(0.0)), ("_npi_ones", Some(1.0)), ("_npi_full", None)] {
        registry.compose(&[name], Form::Takes(0), move |a| {
            let value = value.map_or_else(|| number(a, ["value", "int_value", "uint_value", "double_value"]), Ok)?;
            made_by(op::Full::new(a.require::<Vec<_>>("shape")?, value).dtype(dtype(a)?))
        });
    }
    registry.compose(&["_npi_full_like"], Form::Elementwise, |a| {
        let (value, dtype) = (a.require("fill_value")?, given_dtype(a)?);
        steps_of(NumpyFunction::FullLike(value), move |g| {
            g.filled(&g.shape(Input(0)), value, dtype.unwrap_or(g.dtype(Input(0))))
        })
    });
    registry.compose(&["_npi_arange"], Form::Takes(0), |a| {
        let range = op::Arange::new(a.require("start")?).stop(a.get("stop")?).step(a.or("step", 1.0)?);
        let range = range.repeat(a.or("repeat", 1)?).infer_range(a.or("infer_range", false)?);
        let (start, stop) = range.stop.map_or((0.0, range.start), |stop| (range.start, stop));
        if (stop - start) / range.step < 0.0 && range.step != 0.0 {
            return made_by(op::Full::new(vec![0], 0.0).dtype(dtype(a)?));
        }
        made_by(range.dtype(dtype(a)?))
    });
    registry.compose(&["_npi_linspace"], Form::Takes(0), |a| {
        let start = number(a, ["start", "start_int", "start_uint", "start_double"])?;
        let stop = number(a, ["stop", "stop_int", "stop_uint", "stop_double"])?;
        let range = op::Linspace::new(start, stop, a.require("num")?).endpoint(a.or("endpoint", true)?);
        made_by(range.dtype(dtype(a)?))
    });
    registry.compose(&["_npi_logspace"], Form::Takes(0), |a| {
        let exponents = op::Linspace::new(a.require("start")?, a.require("stop")?, a.require("num")?).dtype(DType::F64);
        let (exponents, base, dtype) = (exponents.endpoint(a.or("endpoint", true)?), a.or("base", 10.0)?, dtype(a)?);
        steps(move |g| {
            let powers = g.apply(exponents.clone(), &[]).and_then(|x| g.apply(ScalarKind::RPower.by(base), &[x]))?;
            g.as_type(powers, dtype)
        })
    });
    registry.compose(&["_npi_indices"], Form::Takes(0), |a| {
        let (shape, dtype) = (a.require::<Vec<usize>>("dimensions")?, a.or("dtype", DType::I32)?);
        a.get::<String>("ctx")?;
        steps(move |g| grid(g, &shape, dtype))
    });
    registry.compose(&["_npi_diag_indices_from"], Form::Takes(1), |_| {
        steps(|g| {
            let shape = g.shape(Input(0));
            ensure!(
                shape.len() >= 2 && shape.iter().all(|&len| len == shape[0]),
                "its input's axes must be two or more, and alike"
            );
            grid(g, &shape[..1], DType::I64).and_then(|places| g.broadcast_to(places, &[shape.len(), shape[0]].into()))
        })
    });
    let windows: [(_, &[f64]); 3] =
        [("_npi_hanning", &[0.5, -0.5]), ("_npi_hamming", &[0.54, -0.46]), ("_npi_blackman", &[0.42, -0.5, 0.08])];
    for (name, weights) in windows {
        registry.compose(&[name], Form::Takes(0), move |a| {
            let (len, dtype) = (a.require::<isize>("M")?.max(0) as usize, dtype(a)?);
            steps(move |g| window(g, len, weights).and_then(|y| g.as_type(y, dtype)))
        });
    }
}

/// For each axis, every element's position along it.
fn grid(g: &mut Rule<'_>, shape: &[usize], dtype: DType) -> Result<Slot> {
    let one: Shape = [&[1], shape].concat().into();
    if shape.is_empty() || one.size() == 0 {
        return g.filled(&[&[shape.len()], shape].concat(), 0.0, dtype);
    }
    let along = |axis: usize| {
        let positions = g.apply(op::Arange::new(0.0).stop(Some(shape[axis] as f64)).dtype(dtype), &[])?;
        let line = g.reshape(positions, (0..shape.len()).map(|at| if at == axis { shape[at] } else { 1 }).collect())?;
        g.broadcast_to(line, &one)
    };
    (0..shape.len()).map(along).collect::<Result<Vec<_>>>().and_then(|parts| g.joined(&parts, 0))
}

/// A sum of cosines, each with one more period across the window than the last.
fn window(g: &mut Rule<'_>, len: usize, weights: &[f64]) -> Result<Slot> {
    if len < 2 {
        return g.filled(&[len], 1.0, DType::F64);
    }
    let term = |(periods, &weight): (usize, &f64)| {
        let angles = op::Linspace::new(0.0, std::f64::consts::TAU * periods as f64, len).dtype(DType::F64);
        g.apply(angles, &[]).and_then(|angles| g.apply(Unary::Cos, &[angles])).and_then(|wave| g.scale(wave, weight))
    };
    let terms: Vec<_> = weights.iter().enumerate().map(term).collect::<Result<_>>()?;
    g.apply(op::AddN::new(terms.len()), &terms)
}

fn register_matrices(registry: &mut Registry) {
    let sides = |a: &mut Reader<'_, '_>| -> Result<([usize; 2], isize, DType)> {
        let rows = a.require("N")?;
        Ok(([rows, a.or("M", rows)?], a.or("k", 0)?, dtype(a)?))
    };
    for (name, side) in [("_npi_eye", Arithmetic::Equal), ("_npi_tri", Arithmetic::GreaterEqual)] {
        registry.compose(&[name], Form::Takes(0), move |a| {
            let (sides, k, dtype) = sides(a)?;
            steps(move |g| triangle(g, sides, k as f64, side).and_then(|truth| g.as_type(truth, dtype)))
        });
    }
    registry.compose(&["_npi_identity"], Form::Takes(0), |a| {
        match (&a.require::<Vec<usize>>("shape")?[..], dtype(a)?) {
            (&[rows, columns], dtype) if rows == columns => made_by(op::Eye::new(rows, rows).dtype(dtype)),
            _ => bail!("its shape must be that of a square matrix"),
        }
    });
    for (name, side) in [("_npi_tril", Arithmetic::GreaterEqual), ("_npi_triu", Arithmetic::LesserEqual)] {
        registry.compose(&[name], Form::Takes(1), move |a| {
            let k: isize = a.or("k", 0)?;
            steps_of(NumpyFunction::Triangle { upper: side == Arithmetic::LesserEqual, k }, move |g| {
                let sides = match g.shape(Input(0))[..] {
                    [] => bail!("its input needs at least one axis"),
                    [len] => [len, len],
                    [.., rows, columns] => [rows, columns],
                };
                triangle(g, sides, k as f64, side).and_then(|inside| g.or_else(inside, Input(0), 0.0))
            })
        });
    }
}

pub(super) fn register(registry: &mut Registry) {
    register_constants(registry);
    register_matrices(registry);
    registry.order("_npi_logspace", "start stop num endpoint base ctx dtype");
}
