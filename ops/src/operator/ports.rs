//! What an operator takes and gives.

/// What an input is to its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What it works on.
    Data,
    /// What training learns.
    Weight,
    /// What the operator itself keeps, such as BatchNorm's moving statistics.
    State,
    /// What a recurrent layer starts from.
    BeginState,
    /// What a loss head compares its output with.
    Label,
    /// Positions in another input.
    Indices,
    /// It is there only for its shape.
    Shape,
}

impl Role {
    /// MXNet calls the inputs of one role by the same words in all operators, and ends its variables' names in them.
    pub fn named(input: &str) -> Self {
        match input {
            "weight" | "bias" | "gamma" | "beta" | "parameters" => Self::Weight,
            "moving_mean" | "moving_var" => Self::State,
            "state" | "state_cell" => Self::BeginState,
            "label" => Self::Label,
            "index" | "indices" => Self::Indices,
            _ => Self::Data,
        }
    }

    /// Whether a checkpoint holds it.
    pub fn is_stored(self) -> bool {
        matches!(self, Self::Weight | Self::State)
    }
}

/// An operator's inputs and outputs.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Ports<'a> {
    /// MXNet's names for the inputs, from which missing weights are named.
    pub inputs: &'a [&'static str],
    /// An operator with any number of inputs has more of them than names.
    pub input_count: usize,
    /// How many of the last inputs are auxiliary states.
    pub state_count: usize,
    /// How many of the last inputs it changes. Its kernels get those after the outputs.
    pub updated_count: usize,
    /// The outputs that users see. Inference may add more, for the gradient's sake.
    pub outputs: &'a [&'static str],
    /// An operator with any number of outputs has no names for them.
    pub output_count: usize,
    /// An input whose name does not tell its role.
    special: Option<(usize, Role)>,
}

impl<'a> Ports<'a> {
    /// These inputs, and one output.
    #[inline]
    pub fn new(inputs: &'a [&'static str]) -> Self {
        let (input_count, outputs) = (inputs.len(), &["output"]);
        Self { inputs, input_count, state_count: 0, updated_count: 0, outputs, output_count: 1, special: None }
    }

    /// With more or fewer inputs than names.
    #[inline]
    pub fn with_input_count(self, input_count: usize) -> Self {
        Self { input_count, ..self }
    }

    /// With auxiliary states.
    #[inline]
    pub fn with_state_count(self, state_count: usize) -> Self {
        Self { state_count, ..self }
    }

    /// With inputs that it changes.
    #[inline]
    pub fn with_updated_count(self, updated_count: usize) -> Self {
        Self { updated_count, ..self }
    }

    /// With other outputs.
    #[inline]
    pub fn with_outputs(self, outputs: &'a [&'static str]) -> Self {
        Self { outputs, output_count: outputs.len(), ..self }
    }

    /// With outputs that are only numbered.
    #[inline]
    pub fn with_output_count(self, output_count: usize) -> Self {
        Self { outputs: &[], output_count, ..self }
    }

    /// With a role that the input's name does not tell.
    #[inline]
    pub fn with_role(self, input: usize, role: Role) -> Self {
        Self { special: Some((input, role)), ..self }
    }

    /// What an input is to the operator.
    pub fn role(&self, input: usize) -> Role {
        let named = || self.inputs.get(input).map_or(Role::Data, |name| Role::named(name));
        self.special.filter(|special| special.0 == input).map_or_else(named, |special| special.1)
    }

    /// Each input's role.
    pub fn roles(&self) -> impl Iterator<Item = Role> {
        (0..self.input_count).map(|input| self.role(input))
    }

    /// MXNet's name for one of the outputs that users see.
    pub fn output_name(&self, index: usize) -> String {
        self.outputs.get(index).map_or_else(|| format!("output{index}"), |name| name.to_string())
    }
}
