//! Reads a JPEG file's markers, to notice one that is cut off, which the decoder would fill up with grey.

const START_OF_SCAN: u8 = 0xDA;
const END_OF_IMAGE: u8 = 0xD9;
const PROGRESSIVE_FRAME: u8 = 0xC2;
/// A block of 64 pixels takes at least one bit.
const MOST_PIXELS_IN_A_BYTE: u64 = 8 * 64;
/// Components are padded to whole units of up to this many pixels a side.
const LARGEST_UNIT: u64 = 32;

/// What the markers of a whole file say.
#[derive(Default)]
pub(super) struct Outline {
    components: u8,
    /// Whether no row is final before the last scan.
    is_layered: bool,
}

impl Outline {
    /// Gives nothing unless the markers lead through a scan to the end of the image, in enough bytes for its pixels.
    ///
    /// Looking at the last two bytes would not do: cameras append data to the image, and a thumbnail has an end of its
    /// own.
    pub(super) fn of(bytes: &[u8], pixels: u64) -> Option<Self> {
        let (mut at, mut first_scan, mut outline) = (0, None, Self::default());
        loop {
            at += bytes.get(at..)?.iter().position(|&byte| byte == 0xFF)? + 1;
            match bytes[at..] {
                [END_OF_IMAGE, ..] => {
                    return ((at - first_scan?) as u64 * MOST_PIXELS_IN_A_BYTE >= pixels).then_some(outline);
                }
                // An escaped 0xFF, padding, and the markers that have no segment.
                [0x00 | 0x01 | 0xD0..=0xD8 | 0xFF, ..] => {}
                [marker, high, low, ref segment @ ..] => {
                    outline.note(marker, segment);
                    if marker == START_OF_SCAN {
                        first_scan.get_or_insert(at);
                    }
                    at += 1 + usize::from(u16::from_be_bytes([high, low]));
                }
                _ => return None,
            }
        }
    }

    fn note(&mut self, marker: u8, segment: &[u8]) {
        match (marker, segment) {
            (0xC0..=PROGRESSIVE_FRAME, &[_, _, _, _, _, components, ..]) => {
                *self = Self { components, is_layered: marker == PROGRESSIVE_FRAME };
            }
            (START_OF_SCAN, &[components, ..]) => self.is_layered |= components < self.components,
            _ => {}
        }
    }

    /// At most what the decoder keeps from one scan to the next: 16 bits for each value, and a mask for each block.
    pub(super) fn coefficient_bytes(&self, width: u64, height: u64) -> u64 {
        let values = (width + LARGEST_UNIT) * (height + LARGEST_UNIT) * u64::from(self.components);
        if self.is_layered { 2 * values + values / 8 } else { 0 }
    }
}
