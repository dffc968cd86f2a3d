//! Element-wise operators as C++, which lets a chain of them become one kernel.

use std::borrow::Cow;
use std::fmt::Write as _;

use mxrs_storage::{DType, Shape, Spec};

use super::kernel::c_type;
use super::tensor::computed;
use super::{Map, Tensor, Work};

/// These keep a fused kernel's arguments and its compilation small.
const MOST_INPUTS: usize = 12;
const MOST_TERMS: usize = 32;

#[derive(Clone, Copy, Debug)]
enum Source {
    Input(usize),
    Term(usize),
}

#[derive(Clone, Debug)]
struct Term {
    text: Cow<'static, str>,
    dtype: DType,
    operands: Vec<Source>,
    numbers: Vec<f64>,
}

/// How each element of an operator's first output follows from the elements of its inputs that broadcast to it.
#[derive(Clone, Debug)]
pub struct Expression {
    /// The shape in which each input is broadcast.
    inputs: Vec<Shape>,
    /// The last is the result.
    terms: Vec<Term>,
}

impl Expression {
    /// In `text` the inputs are `a`, `b` and so on, the numbers `p`, `q` and so on, and their type and its own is `T`.
    /// That is the first input's, unless it is [given](Self::giving).
    pub fn new(inputs: &[&Spec], text: impl Into<Cow<'static, str>>) -> Self {
        let dtype = inputs.first().map_or(DType::F32, |input| input.dtype());
        let term = Term {
            text: text.into(),
            dtype,
            operands: (0..inputs.len()).map(Source::Input).collect(),
            numbers: Vec::new(),
        };
        Self { inputs: inputs.iter().map(|input| input.shape().clone()).collect(), terms: vec![term] }
    }

    /// `text` on the first two inputs, then on that and the third, and so on.
    pub fn folding(inputs: &[&Spec], text: &'static str) -> Self {
        let mut whole = Self { inputs: Self::new(inputs, text).inputs, ..Self::new(&inputs[..1], "a") };
        for input in 1..inputs.len() {
            let operands = vec![Source::Term(input - 1), Source::Input(input)];
            whole.terms.push(Term { text: text.into(), operands, ..whole.terms[0].clone() });
        }
        whole
    }

    pub fn numbers(mut self, numbers: impl IntoIterator<Item = f64>) -> Self {
        self.terms[0].numbers.extend(numbers);
        self
    }

    pub fn giving(mut self, dtype: DType) -> Self {
        self.terms[0].dtype = dtype;
        self
    }

    /// Has a vector broadcast along `axis` of `rank` axes.
    pub fn along(mut self, input: usize, axis: usize, rank: usize) -> Self {
        let len = self.inputs[input].size();
        self.inputs[input] = (axis..rank).map(|at| if at == axis { len } else { 1 }).collect();
        self
    }

    /// With `inner` in place of an input. Its own inputs take that one's place.
    fn inlining(&self, input: usize, inner: &Self) -> Self {
        let (added, before) = (inner.inputs.len(), inner.terms.len());
        let renumbered = |term: &Term, source: &dyn Fn(Source) -> Source| Term {
            operands: term.operands.iter().copied().map(source).collect(),
            ..term.clone()
        };
        let of_inner = |source| if let Source::Input(index) = source { Source::Input(input + index) } else { source };
        let of_outer = |source| match source {
            Source::Input(index) if index == input => Source::Term(before - 1),
            Source::Input(index) if index > input => Source::Input(index - 1 + added),
            Source::Term(index) => Source::Term(before + index),
            earlier => earlier,
        };
        let terms = inner.terms.iter().map(|term| renumbered(term, &of_inner));
        Self {
            inputs: [&self.inputs[..input], &inner.inputs, &self.inputs[input + 1..]].concat(),
            terms: terms.chain(self.terms.iter().map(|term| renumbered(term, &of_outer))).collect(),
        }
    }

    pub fn evaluate(&self, work: &mut Work, inputs: &[Tensor], output: &Tensor) {
        let (mut map, mut code) = (Map::over(output).write("y", output), String::new());
        for (index, (input, shape)) in inputs.iter().zip(&self.inputs).enumerate() {
            map = map.read(&format!("x{index}"), &input.reshaped(shape));
        }
        for (index, Term { text, dtype, operands, numbers }) in self.terms.iter().enumerate() {
            let c_type = c_type(computed(*dtype));
            let _ = write!(code, "{c_type} t{index}; {{ typedef {c_type} T;");
            for (letter, operand) in ('a'..).zip(operands) {
                let _ = match operand {
                    Source::Input(input) => write!(code, " const auto {letter} = x{input};"),
                    Source::Term(term) => write!(code, " const auto {letter} = t{term};"),
                };
            }
            for (letter, &number) in ('p'..).zip(numbers) {
                map = map.number_in(*dtype, &format!("{letter}{index}"), number);
                let _ = write!(code, " const T {letter} = {letter}{index};");
            }
            let _ = write!(code, " t{index} = {text}; }}\n      ");
        }
        map.run(work, &format!("{code}y = t{};", self.terms.len() - 1));
    }

    /// How many of the operator's first inputs it reads.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }
}

/// One expression for `outer` and for the `inner` that gives its input of this number, unless that would be too large.
///
/// That input must have the shape of the result, so that no element is computed twice.
pub fn fused(outer: &Expression, input: usize, inner: &Expression, result: &Shape) -> Option<Expression> {
    let whole = (outer.inputs[input] == *result).then(|| outer.inlining(input, inner))?;
    (whole.inputs.len() <= MOST_INPUTS && whole.terms.len() <= MOST_TERMS).then_some(whole)
}
