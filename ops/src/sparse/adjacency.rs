//! A CSR matrix as a graph: row `u` has an element for each edge that leaves `u`, and its value names the edge.

use std::collections::{BTreeMap, VecDeque};

use mxrs_base::{Error, Result, ensure, random};
use mxrs_storage::{Context, DType, SparseHostArray, Spec, StorageType};

use super::SparseArray;
use crate::array::Array;
use crate::op;
use crate::operator::Op;

/// The vertex that it leads to, and its place in the matrix's data.
type Edge = (usize, usize);

/// How [`Adjacency::sample`] spreads from its seeds.
#[derive(Clone, Copy, Debug)]
pub struct Sampling<'a> {
    /// The most edges between a seed and a vertex.
    pub hops: usize,
    /// The most edges that are followed from one vertex.
    pub neighbors: usize,
    /// It stops once it has so many vertices.
    pub vertices: usize,
    /// For each vertex, how likely it is to be drawn among neighbours. Otherwise all are as likely.
    pub weights: Option<&'a [f64]>,
}

/// A CSR matrix as a graph.
#[derive(Clone, Debug)]
pub struct Adjacency {
    rows: Vec<Vec<Edge>>,
    width: usize,
    data: Array,
}

fn longs(values: impl IntoIterator<Item = usize>) -> Result<Array> {
    Ok(Op::from(op::Indices::new(values)).invoke_on(Context::default(), &[])?.remove(0))
}

impl Adjacency {
    /// Stored zeros are edges too.
    pub fn new(matrix: &SparseArray) -> Result<Self> {
        let (host, shape) = (matrix.host(), matrix.spec().shape());
        ensure!(host.stype() == StorageType::Csr, "a graph must be a CSR matrix, not {}", host.stype());
        let columns = host.indices().values::<i64>()?;
        let starts = host.indptr().map_or(Ok(&[][..]), |starts| starts.values::<i64>())?;
        let edges = |ends: &[i64]| (ends[0] as usize..ends[1] as usize).map(|at| (columns[at] as usize, at)).collect();
        let mut rows: Vec<_> = starts.windows(2).map(edges).collect();
        rows.resize(shape[0], Vec::new());
        Ok(Self { rows, width: shape[1], data: Array::from_view(host.data(), Context::default())? })
    }

    fn edges(&self, vertex: usize) -> Result<&[Edge]> {
        let outside = || Error::Invalid(format!("a graph of {} vertices has no vertex {vertex}", self.rows.len()));
        self.rows.get(vertex).map(Vec::as_slice).ok_or_else(outside)
    }

    fn with_rows(&self, rows: Vec<Vec<Edge>>, width: usize) -> Self {
        Self { rows, width, data: self.data.clone() }
    }

    /// The number of edges.
    pub fn edge_count(&self) -> usize {
        self.rows.iter().map(Vec::len).sum()
    }

    /// The matrix, with the values that the edges had in the first graph.
    pub fn matrix(&self) -> Result<SparseArray> {
        let places = longs(self.rows.iter().flatten().map(|edge| edge.1))?;
        self.matrix_of(&Op::from(op::Take::new()).invoke(&[&self.data, &places])?[0])
    }

    /// The matrix with these values for the edges, row by row.
    pub fn matrix_of(&self, values: &Array) -> Result<SparseArray> {
        let ends = self.rows.iter().scan(0, |end, row| {
            *end += row.len();
            Some(*end)
        });
        let (columns, starts) =
            (longs(self.rows.iter().flatten().map(|edge| edge.0))?, longs([0].into_iter().chain(ends))?);
        SparseArray::csr(values, &columns, &starts, [self.rows.len(), self.width])
    }

    /// The value of the edge between each pair of vertices, or -1 where there is none.
    pub fn values_between(&self, pairs: impl IntoIterator<Item = (usize, usize)>) -> Result<Array> {
        let place = |(from, to)| {
            let edges = self.edges(from)?;
            Ok(edges.binary_search_by_key(&to, |edge| edge.0).map_or(self.data.spec().size(), |at| edges[at].1))
        };
        let places = longs(pairs.into_iter().map(place).collect::<Result<Vec<_>>>()?)?;
        let none = Array::full([1], -1.0, self.data.dtype(), Context::default())?;
        let values = Op::from(op::Concat::new(2).dim(0)).invoke(&[&self.data, &none])?;
        Ok(Op::from(op::Take::new()).invoke(&[&values[0], &places])?.remove(0))
    }

    /// The edges among some vertices, which are in ascending order and are numbered anew.
    pub fn subgraph(&self, vertices: &[usize]) -> Result<Self> {
        let rows = vertices.iter().map(|&vertex| self.edges(vertex).map(Vec::from)).collect::<Result<_>>()?;
        self.with_rows(rows, self.width).compacted(vertices)
    }

    /// For a graph whose first rows are those of these vertices: the edges among them, numbered as those rows are.
    pub fn compacted(&self, vertices: &[usize]) -> Result<Self> {
        ensure!(
            vertices.is_sorted_by(|a, b| a < b),
            "the vertices must be in ascending order, and none may come twice"
        );
        let renumbered = |&(to, place): &Edge| vertices.binary_search(&to).ok().map(|to| (to, place));
        let row = |at| Ok(self.edges(at)?.iter().filter_map(renumbered).collect());
        Ok(self.with_rows((0..vertices.len()).map(row).collect::<Result<_>>()?, vertices.len()))
    }

    /// Follows random edges from the seeds, breadth first.
    ///
    /// It gives the hops to each vertex that was reached, and a graph of `sampling.vertices` rows. Its first ones hold
    /// the edges that were followed from those vertices, in their order.
    pub fn sample(&self, seeds: &[usize], sampling: Sampling<'_>) -> Result<(BTreeMap<usize, usize>, Self)> {
        let Sampling { hops, neighbors, vertices, weights } = sampling;
        ensure!(seeds.len() <= vertices, "{} seeds are more than the {vertices} vertices of a sample", seeds.len());
        ensure!(
            weights.is_none_or(|all| all.len() == self.width),
            "each of the {} vertices needs a weight",
            self.width
        );
        let mut reached: BTreeMap<_, _> = seeds.iter().map(|&seed| (seed, 0)).collect();
        let (mut waiting, mut followed) = (VecDeque::from_iter(reached.clone()), BTreeMap::new());
        while let Some((from, depth)) = waiting.pop_front().filter(|_| reached.len() < vertices) {
            // The first to arrive in a race of exponential times are a weighted draw without replacement.
            let time =
                |&edge: &Edge| (-(1.0 - random::uniform(0.0, 1.0)).ln() / weights.map_or(1.0, |it| it[edge.0]), edge);
            let mut race: Vec<_> = self.edges(from)?.iter().filter(|_| depth < hops).map(time).collect();
            race.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut edges: Vec<_> = race.into_iter().take(neighbors).map(|(_, edge)| edge).collect();
            edges.sort_unstable();
            for &(to, _) in &edges {
                if !reached.contains_key(&to) && reached.len() < vertices {
                    reached.insert(to, depth + 1);
                    waiting.push_back((to, depth + 1));
                }
            }
            edges.retain(|edge| reached.contains_key(&edge.0));
            followed.insert(from, edges);
        }
        let row = |&vertex: &usize| self.edges(vertex).map(|_| followed.remove(&vertex).unwrap_or_default());
        let mut rows = reached.keys().map(row).collect::<Result<Vec<_>>>()?;
        SparseHostArray::check_dense_size(&Spec::new([vertices], DType::I64)?)?;
        rows.resize(vertices, Vec::new());
        Ok((reached, self.with_rows(rows, self.width)))
    }
}
