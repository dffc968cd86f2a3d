//! What attention does to its scores besides the softmax.

use mxrs_base::number::Float;

/// An array that is broadcast over the scores, and is dense along the keys.
#[derive(Clone, Debug)]
pub struct Mask {
    /// Which of the kernel's masks it is.
    pub input: usize,
    /// The length and the stride of each of the other axes, outermost first.
    pub rows: Vec<(usize, usize)>,
}

impl Mask {
    fn row<'a, T>(&self, masks: &[&'a [T]], row: usize) -> &'a [T] {
        let step = |(rest, at): (usize, usize), &(len, stride): &(usize, usize)| (rest / len, at + rest % len * stride);
        &masks[self.input][self.rows.iter().rev().fold((row, 0), step).1..]
    }
}

/// What is done to each score before the softmax, or after it.
#[derive(Clone, Debug)]
pub enum Adjustment {
    Affine {
        scale: f32,
        shift: f32,
    },
    Add(Mask),
    Multiply(Mask),
    /// Puts a value where the mask is zero, or else where it is not.
    Replace {
        mask: Mask,
        at_zeros: bool,
        value: f32,
    },
}

impl Adjustment {
    #[inline(always)]
    pub(super) fn apply<T: Float>(&self, masks: &[&[T]], row: usize, scores: &mut [T]) {
        let (scores, own) = (scores.iter_mut(), |number: f32| T::from_f64(number.into()));
        match *self {
            Self::Affine { scale, shift } => scores.for_each(|x| *x = *x * own(scale) + own(shift)),
            Self::Add(ref mask) => scores.zip(mask.row(masks, row)).for_each(|(x, &term)| *x = *x + term),
            Self::Multiply(ref mask) => scores.zip(mask.row(masks, row)).for_each(|(x, &factor)| *x = *x * factor),
            Self::Replace { ref mask, at_zeros, value } => {
                for (score, condition) in scores.zip(mask.row(masks, row)) {
                    *score = if condition.is_zero() == at_zeros { own(value) } else { *score };
                }
            }
        }
    }

    /// Takes a gradient back over it.
    #[inline(always)]
    pub(super) fn apply_to_gradient<T: Float>(&self, masks: &[&[T]], row: usize, slopes: &mut [T]) {
        match *self {
            Self::Affine { scale, .. } => slopes.iter_mut().for_each(|x| *x = *x * T::from_f64(scale.into())),
            Self::Add(_) => {}
            Self::Multiply(_) => self.apply(masks, row, slopes),
            Self::Replace { ref mask, at_zeros, .. } => {
                for (slope, condition) in slopes.iter_mut().zip(mask.row(masks, row)) {
                    *slope = if condition.is_zero() == at_zeros { T::zero() } else { *slope };
                }
            }
        }
    }
}
