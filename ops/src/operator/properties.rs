//! What may be assumed of an operator, whatever its inputs.

use mxrs_storage::DType;

/// Each is off unless the operator says otherwise, which is always safe.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    /// Each element of the output depends only on the same element of inputs of the same shape.
    pub is_elementwise: bool,
    /// Its first output has the shape of its first input, so that either tells the other.
    pub keeps_shape: bool,
    /// It only changes the shape. Users then get a view, through which they can write.
    pub is_reshape: bool,
    /// It reads its random stream.
    pub is_random: bool,
    /// It runs a user's code, which may give other outputs for the same inputs, and may act on the world.
    pub is_opaque: bool,
    /// The input whose values decide the outputs' shapes. Such an operator runs only once it has been
    /// [settled](crate::Op::settled). Until then, inference gives the lengths that it has if it keeps everything.
    pub decided_by: Option<usize>,
    /// Its kernel takes f16 and bf16 as they are. Otherwise it gets and gives f32 in their place.
    pub takes_half: bool,
    /// No length of its output levels off as an input grows, as that of a slice does.
    pub is_proportional: bool,
    /// What it does to the items of a batch.
    pub items: Items,
    /// The data type that the inputs after the first have unless they are given one.
    pub weight_type: WeightType,
}

impl Properties {
    /// Nothing is known.
    pub const NONE: Self = Self {
        is_elementwise: false,
        keeps_shape: false,
        is_reshape: false,
        is_random: false,
        is_opaque: false,
        decided_by: None,
        takes_half: false,
        is_proportional: false,
        items: Items::MayMix,
        weight_type: WeightType::LikeData,
    };
    /// It only moves elements, so their type does not matter.
    pub const MOVES: Self = Self { takes_half: true, ..Self::NONE };
    /// See [`is_elementwise`](Self::is_elementwise).
    pub const ELEMENTWISE: Self = Self { is_elementwise: true, ..Self::NONE };
    /// See [`is_reshape`](Self::is_reshape).
    pub const RESHAPE: Self = Self { is_reshape: true, ..Self::MOVES };
    /// A layer of a network, which takes each item by itself and its weights whole.
    pub const LAYER: Self = Self { is_proportional: true, items: Items::ApartInData, ..Self::NONE };
}

/// Whether the rows that an operator gives for one item of a batch follow from that item alone, provided that its
/// output has as many rows as its input. Element-wise operators and reshapes need not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Items {
    /// Nothing is known.
    MayMix,
    /// They do. Each input has rows for the same items, or is the same for all.
    Apart,
    /// They do if only the first input has rows for the items.
    ApartInData,
    /// They do unless this axis, along which it works, is the first.
    ApartUnlessAlong(isize),
}

/// See [`Properties::weight_type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightType {
    /// The first input's.
    LikeData,
    /// The same, but float32 for a float of 16 bits.
    Widened,
    /// This one.
    Fixed(DType),
}

impl WeightType {
    /// The type for a first input of `data`.
    pub fn given(self, data: DType) -> DType {
        match self {
            Self::LikeData => data,
            Self::Widened => data.widened(),
            Self::Fixed(dtype) => dtype,
        }
    }
}
