//! Eigenvalues and singular values, and what follows from them.

use super::prelude::*;
use crate::attributes::Reader;
use crate::op::Decomposition;

choice! {
    /// The triangle of a symmetric matrix that is read.
    Side { Lower = "L", Upper = "U" }
}

/// The eigenvalues, and the eigenvectors as columns. With a `side` the matrices are symmetric.
fn eigen(g: &mut Rule<'_>, side: Option<Side>) -> Result<[Slot; 2]> {
    let mut x = g.as_type(Input(0), fractional(g.dtype(Input(0))))?;
    if let Some(side) = side.filter(|_| g.spec(x).size() > 0) {
        x = g.mirrored(x, side == Side::Lower)?;
    }
    let factors = g.apply_many(side.map_or(Decomposition::General, |_| Decomposition::Symmetric), &[x])?;
    Ok([factors[1], g.transposed_if(true, factors[0])?])
}

/// The decomposition of matrices or, if they are tall, of their transposes.
fn of_wide(g: &mut Rule<'_>, x: Slot) -> Result<([Slot; 3], bool)> {
    let [.., rows, columns] = g.shape(x)[..] else { bail!("it takes matrices") };
    let wide = g.transposed_if(rows > columns, x)?;
    let factors = g.apply_many(Decomposition::Singular, &[wide])?;
    Ok(([factors[0], factors[1], factors[2]], rows > columns))
}

pub(super) fn singular_values(g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
    of_wide(g, x).map(|([_, values, _], _)| values)
}

/// Singular values up to `share` of a matrix's largest count as zero.
fn pseudo_inverse(g: &mut Rule<'_>, share: Slot) -> Result<Slot> {
    let dtype = fractional(g.dtype(Input(0)));
    let (x, share) = (g.as_type(Input(0), DType::F64)?, g.as_type(share, DType::F64)?);
    let ([u, s, v], is_tall) = of_wide(g, x)?;
    if g.spec(x).size() == 0 {
        return g.transposed_if(true, x).and_then(|y| g.as_type(y, dtype));
    }
    let (largest, share) = (g.part(s, g.shape(s).len() - 1, 0..1)?, g.unsqueezed(share, 0)?);
    let is_kept = g.mul(largest, share).and_then(|cutoff| g.binary(Arithmetic::Greater, s, cutoff))?;
    ensure!(g.shape(is_kept) == g.shape(s), "its rcond must broadcast to the stack of matrices");
    let factors = g.mul(s, is_kept).and_then(|kept| g.reciprocal_or_zero(kept)).and_then(|it| g.unsqueezed(it, 0))?;
    let rows = g.mul(v, factors)?;
    let transposed = g.matrix_product([u, rows], [false; 2], 1.0)?;
    g.transposed_if(!is_tall, transposed).and_then(|y| g.as_type(y, dtype))
}

pub(super) fn register(registry: &mut Registry) {
    type ReadSide = fn(&mut Reader<'_, '_>) -> Result<Option<Side>>;
    let kinds: [(_, _, ReadSide); 2] = [
        ("_npi_eig", "_npi_eigvals", |_| Ok(None)),
        ("_npi_eigh", "_npi_eigvalsh", |a| a.or("UPLO", Side::Lower).map(Some)),
    ];
    for (with_vectors, without, read) in kinds {
        registry.compose(&[with_vectors], Form::Takes(1), move |a| {
            read(a).and_then(|side| steps_to_pair(move |g| eigen(g, side)))
        });
        registry.compose(&[without], Form::Takes(1), move |a| {
            read(a).and_then(|side| steps(move |g| Ok(eigen(g, side)?[0])))
        });
    }
    registry.compose(&["_npi_pinv"], Form::Takes(2), |a| {
        a.or("hermitian", false)?;
        steps(|g| pseudo_inverse(g, Input(1)))
    });
    registry.compose(&["_npi_pinv_scalar_rcond"], Form::Takes(1), |a| {
        let (share, _) = (a.or("rcond", 1e-15)?, a.or("hermitian", false)?);
        steps(move |g| g.filled(&[], share, DType::F64).and_then(|share| pseudo_inverse(g, share)))
    });
}
