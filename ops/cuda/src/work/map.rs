//! Generates the kernel that runs a few lines of C++ on each element.

use std::fmt::Write as _;

use mxrs_base::geometry::Selection;
use mxrs_storage::{DType, Shape};

use super::geometry::{Loop, blocks, merged, padded};
use super::kernel::c_type;
use super::tensor::computed;
use super::{Argument, Complaint, Dispatch, Kernel, Place, Template, Tensor, Work};

/// The neighbouring elements that a thread takes, so that it can load them at once.
pub(super) const LANES: usize = 4;
/// Below this a launch takes longer than its work, and sharing a kernel matters more than its speed.
const LARGE: usize = 2048;
/// The loops of the kernel that small arrays share.
const SMALL_RANK: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Write,
    Update,
    /// It has no memory. Its value is the offset that it would be read at.
    Position,
}

struct Operand {
    name: String,
    role: Role,
    dtype: DType,
    place: Option<Place>,
    axes: Vec<(usize, isize)>,
}

/// For each result of a fold, the totals of its parts.
pub struct Totals {
    pub(super) parts: Tensor,
    pub(super) part_count: usize,
    pub(super) results: usize,
    pub(super) c_type: String,
}

/// The names that some C++ may use for each element of a shape. `T` is the type that it computes in.
#[must_use]
pub struct Map {
    pub(super) shape: Shape,
    pub(super) dtype: DType,
    operands: Vec<Operand>,
    /// Declarations, each with its one argument.
    others: Vec<(String, Argument)>,
    /// What the code starts with.
    opening: String,
    /// The most that an index has to count.
    largest: usize,
    draws: bool,
    complaint: Option<Complaint>,
}

impl Map {
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        let (shape, largest) = (Shape::from(shape), shape.iter().product());
        let (operands, others, opening) = Default::default();
        Self { shape, dtype: computed(dtype), operands, others, opening, largest, draws: false, complaint: None }
    }

    /// With the shape and data type of `like`.
    pub fn over(like: &Tensor) -> Self {
        Self::new(&like.shape(), like.dtype())
    }

    fn operand(mut self, name: &str, role: Role, tensor: &Tensor) -> Self {
        let (dtype, place, axes) = (tensor.dtype(), Some(tensor.place()), tensor.axes().into());
        assert!(role == Role::Read || tensor.size() == self.shape.size(), "{name} does not cover {}", self.shape);
        self.operands.push(Operand { name: name.into(), role, dtype, place, axes });
        self.largest = self.largest.max(tensor.room());
        self
    }

    /// An element of `tensor`, which is broadcast as in NumPy.
    pub fn read(self, name: &str, tensor: &Tensor) -> Self {
        self.operand(name, Role::Read, tensor)
    }

    /// [`read`](Self::read), or else a constant.
    pub fn read_or(self, name: &str, tensor: Option<&Tensor>, otherwise: f64) -> Self {
        match tensor {
            Some(tensor) => self.read(name, tensor),
            None => self.number(name, otherwise),
        }
    }

    /// A variable that the code must set.
    pub fn write(self, name: &str, tensor: &Tensor) -> Self {
        self.operand(name, Role::Write, tensor)
    }

    pub fn update(self, name: &str, tensor: &Tensor) -> Self {
        self.operand(name, Role::Update, tensor)
    }

    /// The element's number in an array of `shape`, which is broadcast.
    pub fn position(mut self, name: &str, shape: &[usize]) -> Self {
        let axes = Selection::whole(shape).axes;
        self.operands.push(Operand { name: name.into(), role: Role::Position, dtype: DType::I64, place: None, axes });
        self
    }

    /// A `T`.
    pub fn number(self, name: &str, value: f64) -> Self {
        let dtype = self.dtype;
        self.number_in(dtype, name, value)
    }

    pub fn numbers<const N: usize>(self, named: [(&str, f64); N]) -> Self {
        named.into_iter().fold(self, |map, (name, value)| map.number(name, value))
    }

    pub fn number_in(mut self, dtype: DType, name: &str, value: f64) -> Self {
        let declaration = format!("const Constant<{}> {name}_given", c_type(computed(dtype)));
        self.others.push((declaration, Argument::number(value, dtype)));
        let _ = writeln!(self.opening, "      const auto {name} = {name}_given.value;");
        self
    }

    pub fn whole(mut self, name: &str, value: usize) -> Self {
        self.others.push((format!("const Whole {name}"), value.into()));
        self
    }

    /// A pointer to a dense tensor, for code that finds its own elements.
    pub fn table(mut self, name: &str, tensor: &Tensor) -> Self {
        assert!(tensor.is_dense(), "{name} is not dense");
        self.others.push((format!("const {}* {name}", c_type(tensor.dtype())), tensor.into()));
        self
    }

    /// `total`: what a fold found for this element. The fold's results must have as many elements as the map.
    pub fn totals(mut self, totals: &Totals) -> Self {
        assert_eq!(totals.results, self.shape.size());
        self.others.push((format!("const {}* parts", totals.c_type), (&totals.parts).into()));
        self.opening += "      const auto total = merge_parts(parts + result, part_count, results);\n";
        let shape = self.shape.clone();
        self.position("result", &shape).whole("part_count", totals.part_count).whole("results", totals.results)
    }

    /// `stream`: the operator's random stream.
    pub fn random(self) -> Self {
        Self { draws: true, ..self }
    }

    /// Lets the code call `report(fault, value)`, which fails the work with what `complaint` says of the value.
    pub fn checking(self, complaint: impl Fn(f64) -> String + Send + Sync + 'static) -> Self {
        Self { complaint: Some(std::sync::Arc::new(complaint)), ..self }
    }

    pub fn run(self, work: &mut Work, code: &str) {
        if self.shape.size() == 0 {
            return;
        }
        let mut loops = self.loops(|_| true);
        if self.is_small() && loops.len() > 1 {
            loops = padded(loops, SMALL_RANK, self.operands.len());
        }
        let inner = loops.len() - 1;
        let generated = self.generate(work, Template::Map, (loops, inner), code);
        let items = generated.lengths.iter().product();
        let Generated { kernel, parameters, body, lengths, arguments, .. } = generated;
        let code = format!(
            "KERNEL run(const Lengths lengths, const Whole items{parameters}) {{\n  \
             for_positions(lengths, items, [&](const Position& at_position) {{\n{body}  }});\n}}\n"
        );
        work.dispatch(Dispatch::new(kernel.with_code(code), blocks(items)).with(lengths).with([items]).with(arguments));
    }

    pub(super) fn is_small(&self) -> bool {
        self.shape.size() < LARGE
    }

    pub(super) fn operand_count(&self) -> usize {
        self.operands.len()
    }

    /// The loops over the `wanted` axes.
    pub(super) fn loops(&self, wanted: impl Fn(usize) -> bool) -> Vec<Loop> {
        let stride = |operand: &Operand, axis: usize| {
            assert!(operand.axes.len() <= self.shape.len(), "{} has more axes than {}", operand.name, self.shape);
            match (axis + operand.axes.len()).checked_sub(self.shape.len()).map(|own| operand.axes[own]) {
                None | Some((1, _)) => 0,
                Some((len, stride)) if len == self.shape[axis] => stride,
                Some(_) => panic!("{} does not broadcast to {}", operand.name, self.shape),
            }
        };
        let along =
            |axis| Loop { len: self.shape[axis], strides: self.operands.iter().map(|it| stride(it, axis)).collect() };
        merged(
            (0..self.shape.len()).map(|axis| (axis, along(axis))).filter(|it| wanted(it.0)).map(|it| it.1),
            self.operands.len(),
        )
    }

    /// The parts of a kernel whose threads take their lanes along the loop `inner`.
    pub(super) fn generate(
        mut self,
        work: &mut Work,
        template: Template,
        (mut loops, inner): (Vec<Loop>, usize),
        code: &str,
    ) -> Generated {
        let lanes = if !self.is_small() && loops[inner].len.is_multiple_of(LANES) { LANES } else { 1 };
        let steps = loops[inner].strides.clone();
        loops[inner].len /= lanes;
        loops[inner].strides.iter_mut().for_each(|stride| *stride *= lanes as isize);
        if self.draws {
            self.others.push(("const Stream* stream".into(), Argument::Address(work.stream())));
        }
        if let Some(complaint) = self.complaint.take() {
            self.others.push(("double* fault".into(), Argument::Address(work.fault(complaint))));
        }

        let [mut parameters, mut loads, mut variables, mut results, mut stores] = [const { String::new() }; 5];
        let mut arguments = Vec::new();
        for (index, Operand { name, role, dtype, place, .. }) in self.operands.iter().enumerate() {
            let strides = || loops.iter().map(|it| it.strides[index]);
            let is_aligned = place.is_some_and(|place| place.offset.is_multiple_of(LANES * dtype.size()))
                && strides().all(|stride| stride % LANES as isize == 0);
            let spacing = match steps[index] {
                _ if lanes == 1 => "SAME",
                0 => "SAME",
                1 if is_aligned => "ADJACENT",
                _ => "APART",
            };
            let kind = if *role == Role::Position {
                "Counter".into()
            } else {
                format!("Operand<{}, {spacing}>", c_type(*dtype))
            };
            let _ = write!(parameters, ",\n    const {kind} {name}_at");
            arguments.extend(place.map(Argument::Address));
            arguments.extend([steps[index]].into_iter().chain(strides()).map(|stride| Argument::Word(stride as u64)));
            let _ = match role {
                Role::Write => writeln!(loads, "    Lanes<{}> {name}_lanes;", c_type(*dtype)),
                _ => writeln!(loads, "    auto {name}_lanes = {name}_at.load(at_position);"),
            };
            let _ = match role {
                Role::Write => writeln!(variables, "      {} {name};", c_type(computed(*dtype))),
                Role::Update => writeln!(variables, "      auto {name} = widen({name}_lanes.values[lane]);"),
                _ => writeln!(variables, "      const auto {name} = widen({name}_lanes.values[lane]);"),
            };
            if matches!(role, Role::Write | Role::Update) {
                let _ = writeln!(results, "      put({name}_lanes.values[lane], {name});");
                let _ = writeln!(stores, "    {name}_at.store(at_position, {name}_lanes);");
            }
        }
        for (declaration, argument) in &self.others {
            let _ = write!(parameters, ",\n    {declaration}");
            arguments.push(*argument);
        }
        let opening = self.opening;
        Generated {
            kernel: Kernel::new(template, "run", self.dtype, self.largest)
                .define("RANK", loops.len())
                .define("LANES", lanes),
            parameters,
            body: format!(
                "{loads}    UNROLLED for (int lane = 0; lane < LANES; ++lane) {{\n{variables}{opening}      {code}\n{results}    }}\n{stores}"
            ),
            lengths: loops.iter().map(|it| it.len).collect(),
            arguments,
        }
    }
}

pub(super) struct Generated {
    pub(super) kernel: Kernel,
    /// Each follows a comma.
    pub(super) parameters: String,
    /// Statements that need `at_position`.
    pub(super) body: String,
    pub(super) lengths: Vec<usize>,
    pub(super) arguments: Vec<Argument>,
}
