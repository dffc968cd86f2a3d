//! Operators that are another operator, once their inputs are known.

/// Implements `Operator` for a type whose method `lower` takes each input's `Spec` and returns that other operator.
/// The methods in braces are added as they are.
macro_rules! lowered {
    ($type:ty, $name:literal, ($($input:ident),*) { $($method:item)* }) => {
        impl $type {
            #[allow(non_snake_case, unused_variables)]
            fn lowered(&self, inputs: &[&Spec]) -> Result<Op> {
                let [$($input),*] = std::array::from_fn(|input| inputs[input]);
                self.lower($($input),*).map(Op::from)
            }
        }

        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn input_names(&self) -> &[&'static str] {
                &[$(stringify!($input)),*]
            }

            fn is_view(&self, inputs: &[&Spec]) -> bool {
                self.lowered(inputs).is_ok_and(|op| op.is_view(inputs))
            }

            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                let op = self.lowered(inputs)?;
                op.check()?;
                op.infer(inputs)
            }

            fn run(&self, call: Call<'_, '_>) -> Result<()> {
                let inputs: smallvec::SmallVec<[_; 2]> = call.inputs.iter().map(|input| input.spec()).collect();
                self.lowered(&inputs)?.run(call)
            }

            fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
                self.lowered(inputs).ok()?.expression(inputs)
            }

            fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
                work.include(&*self.lowered(&Tensor::specs(inputs)?.iter().collect::<Vec<_>>())?, inputs, outputs)
            }

            fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
                self.lowered(g.inputs())?.gradient(g)
            }

            fn flops(&self, inputs: &[&Spec]) -> f64 {
                self.lowered(inputs).map_or(0.0, |op| op.flops(inputs))
            }

            $($method)*
        }
    };
}

pub(crate) use lowered;
