//! The two products of multi-head attention, on projections that are interleaved head by head.

use AttentionProduct::{EncdecQk, EncdecValatt, SelfattQk, SelfattValatt};
use mxrs_cpu::memory::Workspace;
use mxrs_cpu::tensor::gather::gather;
use mxrs_cpu::tensor::product::Products;

use crate::attributes::{Attribute, Unread};
use crate::op::prelude::*;
use crate::op::{BatchDot, Concat, Like, SliceAxis, Transpose};

/// Which product an [`InterleavedMatmul`] is, and what it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttentionProduct {
    /// The scores, from interleaved queries, keys and values.
    SelfattQk,
    /// The weighted values, from interleaved queries, keys and values, and the attention.
    SelfattValatt,
    /// The scores, from queries, and interleaved keys and values.
    EncdecQk,
    /// The weighted values, from interleaved keys and values, and the attention.
    EncdecValatt,
}

pub(super) fn register(registry: &mut Registry) {
    for product in [SelfattQk, SelfattValatt, EncdecQk, EncdecValatt] {
        let parse = move |unread: &mut Unread<'_>| Ok(InterleavedMatmul::new(product, unread.require("heads")?));
        registry.add(&[InterleavedMatmul::new(product, 1).name()], parse);
    }
}

/// `_contrib_interleaved_matmul_selfatt_qk` and its three kin.
///
/// Projections are by step, item and feature. Scores and attention are by item and head, query and key. Scores are
/// divided by the root of a head's size.
#[derive(Clone, Copy, Debug)]
pub struct InterleavedMatmul {
    /// Which of the four it is.
    pub product: AttentionProduct,
    /// How many heads the projections have.
    pub heads: usize,
}

/// Where a projection is: in which input, and at which of how many places within each head's features.
#[derive(Clone, Copy)]
struct Place {
    input: usize,
    index: usize,
    count: usize,
}

/// The sizes of one matrix for each item and head, with a row for each step.
#[derive(Clone, Copy)]
struct Heads {
    matrices: usize,
    steps: usize,
    size: usize,
}

impl InterleavedMatmul {
    /// With this many heads.
    pub fn new(product: AttentionProduct, heads: usize) -> Self {
        Self { product, heads }
    }

    /// The queries, if it reads them, and the keys or the values.
    fn places(&self) -> (Option<Place>, Place) {
        let place = |input, index, count| Place { input, index, count };
        match self.product {
            SelfattQk => (Some(place(0, 0, 3)), place(0, 1, 3)),
            SelfattValatt => (None, place(0, 2, 3)),
            EncdecQk => (Some(place(0, 0, 1)), place(1, 0, 2)),
            EncdecValatt => (None, place(0, 1, 2)),
        }
    }

    fn heads_of(&self, place: Place, shape: &Shape) -> Result<Heads> {
        let (name, parts) = (self.ports().inputs[place.input], self.heads.saturating_mul(place.count));
        let [steps, batch, features] = shape[..] else {
            bail!("its {name} must have three axes: steps, batch and features")
        };
        items_not_empty(shape, 1..2)?;
        ensure!(
            features.is_multiple_of(parts),
            "the {features} features of its {name} do not make {parts} equal parts"
        );
        Ok(Heads { matrices: batch * self.heads, steps, size: features / parts })
    }

    fn products(&self, shapes: impl Fn(usize) -> Shape) -> Result<Products> {
        let (queries, other) = self.places();
        let Heads { matrices, steps, size } = self.heads_of(other, &shapes(other.input))?;
        let plain = Products {
            outer: matrices,
            middle: 1,
            rows: steps,
            depth: steps,
            columns: size,
            transposed: [false; 2],
            scale: 1.0,
        };
        if let Some(queries) = queries {
            let Heads { matrices: their_matrices, steps: rows, size: depth } = self.heads_of(queries, &shapes(0))?;
            ensure!(
                (their_matrices, depth) == (matrices, size),
                "its queries and keys must have one batch and one size"
            );
            let scale = (size as f64).sqrt().recip();
            return Ok(Products { rows, depth, columns: steps, transposed: [false, true], scale, ..plain });
        }
        let attention = shapes(1);
        let rows = attention.get(1).copied().filter(|_| self.product == EncdecValatt).unwrap_or(steps);
        let needed = Shape::from([matrices, rows, steps]);
        ensure!(attention == needed, "its attention must have shape {needed}, not {attention}");
        Ok(Products { rows, ..plain })
    }

    fn compute<T: Float>(&self, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) -> Result<()> {
        let (context, products, zero) = (call.context, self.products(|input| call.shape(input).clone())?, T::default());
        let apart = |place: Place| -> Result<Workspace<T>> {
            let Heads { matrices, steps, size } = self.heads_of(place, call.shape(place.input))?;
            let mut copy = Workspace::new(context, matrices * steps * size)?;
            let source = |row: usize| Some((row % steps * matrices + row / steps) * place.count + place.index);
            gather((call.input(place.input), &mut copy), size, zero, source);
            Ok(copy)
        };
        let (queries, other) = self.places();
        let (queries, other) = (queries.map(apart).transpose()?, apart(other)?);
        if let Some(queries) = queries {
            return kernels.multiply(context, &products, [&queries, &other], call.output());
        }
        let Products { outer, rows, columns, .. } = products;
        let mut by_head = Workspace::new(context, outer * rows * columns)?;
        kernels.multiply(context, &products, [call.input(1), &other], &mut by_head)?;
        gather((&by_head, call.output()), columns, zero, |row| Some(row % outer * rows + row / outer));
        Ok(())
    }

    /// One projection of `x`, as a matrix for each item and head.
    fn split(&self, g: &mut Rule<'_>, x: Slot, place: Place) -> Result<Slot> {
        let Heads { matrices, steps, size } = self.heads_of(place, &g.shape(x))?;
        let by_head = g.reshape(x, [steps, matrices, place.count * size].into())?;
        let own = SliceAxis::new(2, (place.index * size) as isize, Some(((place.index + 1) * size) as isize));
        let own = g.apply(own, &[by_head])?;
        g.apply(Transpose::new().axes(vec![1, 0, 2]), &[own])
    }
}

/// Undoes a split for projections that follow each other from `first` on. The input's others get zeros.
fn interleave(g: &mut Rule<'_>, projections: &[Slot], first: Place) -> Result<Slot> {
    let mut all = vec![g.apply(Like::Zeros, &projections[..1])?; first.count];
    all[first.index..][..projections.len()].copy_from_slice(projections);
    let joined = g.apply(Concat::new(all.len()).dim(2), &all)?;
    let by_step = g.apply(Transpose::new().axes(vec![1, 0, 2]), &[joined])?;
    g.reshape(by_step, g.shape(Input(first.input)))
}

impl Attributes for InterleavedMatmul {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        vec![("heads", self.heads.write())]
    }
}

impl Operator for InterleavedMatmul {
    fn name(&self) -> &'static str {
        match self.product {
            SelfattQk => "_contrib_interleaved_matmul_selfatt_qk",
            SelfattValatt => "_contrib_interleaved_matmul_selfatt_valatt",
            EncdecQk => "_contrib_interleaved_matmul_encdec_qk",
            EncdecValatt => "_contrib_interleaved_matmul_encdec_valatt",
        }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(match self.product {
            SelfattQk => &["queries_keys_values"],
            SelfattValatt => &["queries_keys_values", "attention"],
            EncdecQk => &["queries", "keys_values"],
            EncdecValatt => &["keys_values", "attention"],
        })
    }

    fn check(&self) -> Result<()> {
        ensure!(self.heads > 0, "its heads must not be zero");
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let Products { outer, rows, columns, .. } = self.products(|input| inputs[input].shape().clone())?;
        let gives_scores = self.places().0.is_some();
        output(
            if gives_scores { [outer, rows, columns] } else { [rows, outer / self.heads, self.heads * columns] },
            same_float(inputs)?,
        )
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.compute(kernels, call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let by_head = |array: &Tensor, place: Place| -> Result<Tensor> {
            let Heads { matrices, steps, size } = self.heads_of(place, &array.shape())?;
            Ok(array.reshaped(&[steps, matrices, place.count, size]).at(2, place.index).permuted(&[1, 0, 2]))
        };
        let ((queries, other), scale) = (self.places(), self.products(|input| inputs[input].shape())?.scale);
        let other = by_head(&inputs[other.input], other)?;
        match queries {
            Some(queries) => work.multiply([&by_head(&inputs[0], queries)?, &other.transposed()], scale, &outputs[0]),
            None => work.multiply(
                [&inputs[1], &other],
                scale,
                &by_head(&outputs[0], Place { input: 0, index: 0, count: 1 })?,
            ),
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (queries, other) = self.places();
        let (factor, transposed) = (self.split(g, Input(other.input), other)?, BatchDot::new().transpose_a(true));
        let Some(queries) = queries else {
            let head = self.split(g, Head(0), Place { input: 0, index: 0, count: 1 })?;
            let of_values = g.apply(transposed, &[Input(1), head])?;
            let of_attention = g.apply(BatchDot::new().transpose_b(true), &[head, factor])?;
            return Ok(vec![Some(interleave(g, &[of_values], other)?), Some(of_attention)]);
        };
        // The projections are smaller than the scores, so they take the scale.
        let (scale, own) = (self.products(|input| g.shape(Input(input)))?.scale, self.split(g, Input(0), queries)?);
        let (own, factor) = (g.scale(own, scale)?, g.scale(factor, scale)?);
        let (of_queries, of_keys) =
            (g.apply(BatchDot::new(), &[Head(0), factor])?, g.apply(transposed, &[Head(0), own])?);
        Ok(if self.product == SelfattQk {
            vec![Some(interleave(g, &[of_queries, of_keys], queries)?)]
        } else {
            vec![Some(interleave(g, &[of_queries], queries)?), Some(interleave(g, &[of_keys], other)?)]
        })
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        let sizes =
            self.products(|input| inputs[input].shape().clone()).map(|it| [it.outer, it.rows, it.depth, it.columns]);
        sizes.map_or(0.0, |sizes| sizes.iter().fold(2.0, |flops, &size| flops * size as f64))
    }
}
