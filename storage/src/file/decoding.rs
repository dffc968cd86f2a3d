//! The one place where bytes become text.

use std::borrow::Cow;

/// UTF-8, or whichever of UTF-8 and UTF-16 a byte-order mark announces. Also says whether any bytes were malformed,
/// which have become U+FFFD.
pub fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (text, is_malformed)
}
