use mxrs_base::random::{normal, shuffle, uniform};
use mxrs_cpu::image::{ColorChange, recolor};
use mxrs_storage::View;

use super::levels::{are_levels, in_floats, one_image};
use crate::attributes::{Reader, Unread};
use crate::op::prelude::*;

type Read = fn(&mut Reader<'_, '_>) -> Result<Changes>;

const OPERATORS: [(&[&str], Read); 7] = [
    (&["_image_random_brightness", "_npx__image_random_brightness"], |a| between(a, ColorChange::Brightness)),
    (&["_image_random_contrast", "_npx__image_random_contrast"], |a| between(a, ColorChange::Contrast)),
    (&["_image_random_saturation", "_npx__image_random_saturation"], |a| between(a, ColorChange::Saturation)),
    (&["_image_random_hue", "_npx__image_random_hue"], |a| between(a, ColorChange::Hue)),
    (&["_image_random_color_jitter", "_npx__image_random_color_jitter"], jitter),
    (&["_image_random_lighting", "_npx__image_random_lighting"], |a| a.or("alpha_std", 0.05).map(Changes::Noise)),
    (&["_image_adjust_lighting", "_npx__image_adjust_lighting"], |a| {
        let Ok(amounts) = a.require::<Vec<f32>>("alpha")?.try_into() else { bail!("its alpha must be three numbers") };
        Ok(Changes::Fixed(ColorChange::Lighting(amounts)))
    }),
];

pub(super) fn register(registry: &mut Registry) {
    for (names, read) in OPERATORS {
        registry.add(names, move |unread| ImageColor::parse(names[0], unread, read));
    }
}

/// A kind of change, and the range of its amount.
type Drawn = (fn(f32) -> ColorChange, [f64; 2]);

#[derive(Clone, Debug)]
enum Changes {
    /// In a random order.
    Drawn(Vec<Drawn>),
    /// Lighting with this deviation.
    Noise(f64),
    Fixed(ColorChange),
}

fn between(a: &mut Reader<'_, '_>, change: fn(f32) -> ColorChange) -> Result<Changes> {
    Ok(Changes::Drawn(vec![(change, [a.require("min_factor")?, a.require("max_factor")?])]))
}

fn jitter(a: &mut Reader<'_, '_>) -> Result<Changes> {
    let mut around = |key, middle: f64, least: f64| a.require(key).map(|by: f64| [least.max(middle - by), middle + by]);
    let all: [Drawn; 4] = [
        (ColorChange::Brightness, around("brightness", 1.0, 0.0)?),
        (ColorChange::Contrast, around("contrast", 1.0, 0.0)?),
        (ColorChange::Saturation, around("saturation", 1.0, 0.0)?),
        (ColorChange::Hue, around("hue", 0.0, f64::MIN)?),
    ];
    Ok(Changes::Drawn(all.into_iter().filter(|(_, [low, high])| low < high).collect()))
}

/// `_image_random_brightness` and the other changes of colour, for values up to 255. They are made
/// [by name](Op::parse), draw anew for each image of a batch, and have no gradient.
#[derive(Clone, Debug)]
pub struct ImageColor {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    changes: Changes,
}

impl ImageColor {
    fn parse(name: &'static str, unread: &mut Unread<'_>, read: Read) -> Result<Self> {
        let mut reader = Reader::new(unread);
        let changes = read(&mut reader)?;
        Ok(Self { name, attributes: reader.into_texts(), changes })
    }
}

impl Attributes for ImageColor {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        self.attributes.clone()
    }
}

impl Recipe for ImageColor {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        in_floats(g, self.clone())
    }
}

impl Operator for ImageColor {
    fn name(&self) -> &'static str {
        self.name
    }

    fn properties(&self) -> Properties {
        Properties { is_random: !matches!(self.changes, Changes::Fixed(_)), keeps_shape: true, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if are_levels(inputs[0]) { self.changes.clone().into() } else { Definition::Recipe(self) })
    }
}

impl Changes {
    fn draw(&self) -> Vec<ColorChange> {
        match self {
            Self::Drawn(all) => {
                let mut changes: Vec<_> =
                    all.iter().map(|&(change, [low, high])| change(uniform(low, high) as f32)).collect();
                shuffle(&mut changes);
                changes
            }
            Self::Noise(deviation) => vec![ColorChange::Lighting([(); 3].map(|()| normal(0.0, *deviation) as f32))],
            Self::Fixed(change) => vec![*change],
        }
    }
}

impl Attributes for Changes {}

impl Operator for Changes {
    fn name(&self) -> &'static str {
        "_mxrs_recolor"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        ensure!(matches!(one_image(inputs[0].shape())?.channels, 1 | 3), "its last axis must be 1 or 3 channels");
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (one, x, random) =
            (Spec::new(one_image(call.shape(0))?.shape(), call.dtype())?, call.input(0), call.random);
        let mut images = x.chunks(one.bytes()).zip(call.output().chunks_mut(one.bytes()));
        random.nest(|| images.try_for_each(|(x, y)| recolor(View::new(&one, x)?, &self.draw(), y)))
    }
}
