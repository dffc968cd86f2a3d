use std::collections::HashSet;

use super::draws::Draws;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_sample_unique_zipfian"], UniqueZipfian::parse);
}

attributes! {
    /// `_sample_unique_zipfian`: rows of distinct classes below `range_max`, and the draws that each row took. A
    /// class's chance falls about as its reciprocal, as that of a word does with its rank.
    UniqueZipfian {
        required { range_max: usize, shape: Vec<usize> }
    }
}

impl Operator for UniqueZipfian {
    fn name(&self) -> &'static str {
        "_sample_unique_zipfian"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[]).with_output_count(2)
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, ..Properties::NONE }
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        let [rows, count] = self.shape[..] else { bail!("its shape must be the rows and the classes in each") };
        ensure!((1..=self.range_max).contains(&count), "a row needs from 1 to {} classes, not {count}", self.range_max);
        Ok(smallvec![Spec::new([rows, count], DType::I64)?, Spec::new([rows], DType::I64)?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (stream, [classes, trials]) = (call.random, call.outputs::<i64, 2>());
        for (row, (classes, trials)) in (0..).zip(classes.chunks_mut(self.shape[1]).zip(trials)) {
            let (mut draws, mut seen) = (Draws::new(stream.derive(row)), HashSet::new());
            let drawn = (1..).map(|trial| (trial, (self.range_max as f64).powf(draws.fraction()).round() as i64 - 1));
            for (class, new) in classes.iter_mut().zip(drawn.filter(|&(_, class)| seen.insert(class))) {
                (*trials, *class) = new;
            }
        }
        Ok(())
    }
}
