//! Finds where to cut a histogram off so that its rounded form diverges least from it, by Kullback and Leibler.

use mxrs_base::{Result, ensure};

/// What a bin of the rounded form counts for at least, which keeps the divergence finite.
const FLOOR: f64 = 1e-4;

/// For the bins from `first` to as far before the end. What lies beyond those joins the outermost.
fn divergence(counts: &[f64], first: usize, levels: usize) -> f64 {
    let inner = &counts[first..counts.len() - first];
    let mut clipped = inner.to_vec();
    clipped[0] += counts[..first].iter().sum::<f64>();
    clipped[inner.len() - 1] += counts[counts.len() - first..].iter().sum::<f64>();
    // Each level's count is spread evenly over those of its bins that are used.
    let mut rounded = Vec::with_capacity(inner.len());
    for bins in (0..levels).map(|level| level * inner.len() / levels..(level + 1) * inner.len() / levels) {
        let used = clipped[bins.clone()].iter().filter(|&&count| count > 0.0).count().max(1);
        rounded.resize(bins.end, (inner[bins].iter().sum::<f64>() / used as f64).max(FLOOR));
    }
    let used = || clipped.iter().zip(&rounded).filter(|(count, _)| **count > 0.0);
    let (total, rounded_total) = used().fold((0.0, 0.0), |sums, (a, b)| (sums.0 + a, sums.1 + b));
    used().map(|(a, b)| a / total * (a / total / (b / rounded_total)).ln()).sum()
}

/// The threshold, and the divergence that it leaves, for a histogram around zero that is to be rounded to so many
/// levels.
pub fn entropy_threshold(counts: &[f64], edges: &[f64], levels: usize) -> Result<[f64; 2]> {
    ensure!(edges.len() == counts.len() + 1, "its {} bins need one more edge, not {}", counts.len(), edges.len());
    ensure!((1..=counts.len()).contains(&levels), "its {} bins cannot be merged into {levels}", counts.len());
    let tried = (0..=(counts.len() - levels) / 2).map(|first| (divergence(counts, first, levels), first));
    let (least, first) = tried.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    Ok([edges[counts.len() - first], least])
}
