//! A kernel's source, and one launch of it.

use mxrs_storage::DType;

use super::tensor::{Place, Tensor, computed};

/// The most bytes of arguments that every GPU takes.
const MOST_ARGUMENT_BYTES: usize = 4096;

/// The files that a kernel is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Template {
    Map,
    Fold,
    Pooling,
    Convolution,
    Resample,
    Scatter,
}

macro_rules! files {
    ($($name:literal),*) => { &[include_str!("../kernels/numbers.cuh"), $(include_str!(concat!("../kernels/", $name))),*] };
}

impl Template {
    fn files(self) -> &'static [&'static str] {
        match self {
            Self::Map => files!("operands.cuh", "totals.cuh", "random.cuh", "map.cuh"),
            Self::Fold => files!("operands.cuh", "totals.cuh", "fold.cuh"),
            Self::Pooling => files!("windows.cuh", "pooling.cu"),
            Self::Convolution => files!("windows.cuh", "totals.cuh", "convolution.cu"),
            Self::Resample => files!("windows.cuh", "resample.cu"),
            Self::Scatter => files!("scatter.cu"),
        }
    }
}

/// Sizes are arguments and not part of the source, so that one kernel serves many shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub(crate) template: Template,
    pub(crate) entry: &'static str,
    /// What comes before the files.
    definitions: String,
    /// And after them.
    code: String,
}

impl Kernel {
    /// One that computes in `dtype`, and counts up to `largest`.
    pub(crate) fn new(template: Template, entry: &'static str, dtype: DType, largest: usize) -> Self {
        // Dividing takes several times as long in 64 bits.
        let index = if largest <= i32::MAX as usize / 2 { "int" } else { "long long" };
        let definitions = format!(
            "typedef {index} Index;\ntypedef unsigned {index} Count;\ntypedef {} T;\n#define THREADS {}\n",
            c_type(computed(dtype)),
            super::THREADS
        );
        Self { template, entry, definitions, code: String::new() }
    }

    pub(crate) fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.definitions += &format!("#define {name} {value}\n");
        self
    }

    /// Names what an array stores.
    pub(crate) fn storing(self, name: &str, dtype: DType) -> Self {
        self.define(name, c_type(dtype))
    }

    pub(super) fn with_code(self, code: String) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn source(&self) -> String {
        [&[&self.definitions[..]], self.template.files(), &[&self.code]].concat().join("\n")
    }
}

pub(super) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::F16 => "Half",
        // No kernel defines it, since such work goes through the host.
        DType::BF16 => "BFloat16",
        DType::I8 => "signed char",
        DType::I32 => "int",
        DType::I64 => "long long",
        DType::U8 | DType::Bool => "unsigned char",
    }
}

/// Every argument, and every field of one, takes eight bytes. So there is no padding to get wrong.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    Word(u64),
    Address(Place),
}

impl Argument {
    /// A `Constant` of the type that `dtype` is computed in.
    pub(crate) fn number(value: f64, dtype: DType) -> Self {
        Self::Word(match computed(dtype) {
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            DType::I8 => value as i8 as u64,
            DType::I32 => value as i32 as u64,
            DType::I64 => value as i64 as u64,
            DType::F16 | DType::BF16 | DType::U8 | DType::Bool => (value as u8).into(),
        })
    }
}

impl From<usize> for Argument {
    fn from(whole: usize) -> Self {
        Self::Word(whole as u64)
    }
}

impl From<&Tensor> for Argument {
    fn from(tensor: &Tensor) -> Self {
        Self::Address(tensor.place())
    }
}

/// One launch, with [`THREADS`](super::THREADS) in each block.
#[derive(Debug)]
pub struct Dispatch {
    pub(crate) kernel: Kernel,
    pub(crate) grid: [u32; 2],
    pub(crate) arguments: Vec<Argument>,
}

impl Dispatch {
    pub(crate) fn new(kernel: Kernel, blocks: u32) -> Self {
        Self { kernel, grid: [blocks, 1], arguments: Vec::new() }
    }

    pub(crate) fn with(mut self, arguments: impl IntoIterator<Item = impl Into<Argument>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub(super) fn fits(&self) -> bool {
        self.arguments.len() * size_of::<u64>() <= MOST_ARGUMENT_BYTES
    }
}
