//! An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016).
//!
//! Eliminating a vertex joins all its neighbours. A random tree with the same expectation stands in
//! for that clique, so the graph never grows. Chains and trees are factored exactly.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::RngExt;

use super::{Lanes, add_multiple, lanes, reciprocal};
use crate::error::Result;
use crate::runtime::Job;
use crate::runtime::{Random, stream};

/// A vertex, and the weight of the edge to it.
pub type Edge = (u32, f64);

/// Adds up the weights of edges to one vertex.
pub struct Merger(Vec<u32>);

impl Merger {
    pub fn new(vertices: usize) -> Self {
        Self(vec![0; vertices])
    }

    pub fn merge(&mut self, edges: &mut Vec<Edge>) {
        let mut count = 0;
        for index in 0..edges.len() {
            let (vertex, weight) = edges[index];
            // A place left from an earlier list fails this test.
            let place = self.0[vertex as usize] as usize;
            if place < count && edges[place].0 == vertex {
                edges[place].1 += weight;
            } else if weight > 0.0 {
                (self.0[vertex as usize], edges[count]) = (count as u32, (vertex, weight));
                count += 1;
            }
        }
        edges.truncate(count);
    }
}

pub struct Graph {
    neighbours: Vec<Vec<Edge>>,
    eliminated: Vec<bool>,
    merger: Merger,
    random: Random,
}

impl Graph {
    pub fn new(vertices: usize) -> Self {
        Self {
            neighbours: vec![Vec::new(); vertices],
            eliminated: vec![false; vertices],
            merger: Merger::new(vertices),
            random: stream(0, 0),
        }
    }

    pub fn join(&mut self, first: u32, second: u32, weight: f64) {
        for (from, to) in [(first, second), (second, first)] {
            let edges = &mut self.neighbours[from as usize];
            if let Some(last) = edges.last_mut().filter(|last| last.0 == to) {
                last.1 += weight;
                continue;
            }
            if edges.len() == edges.capacity() {
                edges.retain(|edge| !self.eliminated[edge.0 as usize]);
                self.merger.merge(edges);
                edges.reserve(edges.len());
            }
            edges.push((to, weight));
        }
    }

    /// Adds the tree that stands in for a vertex with these edges, and returns its total weight.
    pub fn replace_star(&mut self, star: &mut Vec<Edge>, totals: &mut Vec<f64>) -> f64 {
        self.merger.merge(star);
        star.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
        let mut total = 0.0;
        totals.clear();
        for edge in star.iter() {
            total += edge.1;
            totals.push(total);
        }
        // Each neighbour is joined to a heavier one, chosen in proportion to its weight.
        for index in 1..star.len() {
            let ((vertex, weight), lighter) = (star[index - 1], totals[index - 1]);
            let target = lighter + self.random.random::<f64>() * (total - lighter);
            let chosen = index + totals[index..star.len() - 1].partition_point(|&sum| sum < target);
            self.join(vertex, star[chosen].0, weight * ((total - lighter) / total));
        }
        total
    }

    /// Eliminates the vertices, those of fewest edges first.
    pub fn factor(mut self, job: &Job) -> Result<Cholesky> {
        self.neighbours.iter_mut().for_each(|edges| self.merger.merge(edges));
        let mut degrees: Vec<u32> = self.neighbours.iter().map(|list| list.len() as u32).collect();
        let joined = (0..degrees.len()).filter(|&vertex| degrees[vertex] > 0);
        let mut waiting: BinaryHeap<_> =
            joined.map(|vertex| Reverse((degrees[vertex], vertex as u32))).collect();
        let (mut factor, mut totals, mut lengths) = (Cholesky::default(), Vec::new(), Vec::new());
        while let Some(Reverse((degree, vertex))) = waiting.pop() {
            let own = vertex as usize;
            if self.eliminated[own] || degree != degrees[own] {
                continue;
            }
            job.check()?;
            self.eliminated[own] = true;
            let mut star = std::mem::take(&mut self.neighbours[own]);
            star.retain(|edge| !self.eliminated[edge.0 as usize]);
            self.merger.merge(&mut star);
            star.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
            lengths.clear();
            lengths.extend(star.iter().map(|edge| self.neighbours[edge.0 as usize].len() as u32));
            let inverse = reciprocal(self.replace_star(&mut star, &mut totals));
            // The degrees only guide the order, so estimates will do.
            for (&(other, _), before) in star.iter().zip(&lengths) {
                let (degree, now) =
                    (&mut degrees[other as usize], self.neighbours[other as usize].len() as u32);
                *degree = (*degree + now.saturating_sub(*before)).saturating_sub(1).min(now);
                waiting.push(Reverse((*degree, other)));
            }
            factor.shares.extend(star.iter().map(|&(other, weight)| (other, weight * inverse)));
            factor.pivots.push(Pivot { vertex, edges: star.len() as u32, inverse });
        }
        Ok(factor)
    }
}

struct Pivot {
    vertex: u32,
    edges: u32,
    inverse: f64,
}

#[derive(Default)]
pub struct Cholesky {
    pivots: Vec<Pivot>,
    /// For each pivot in turn, its neighbours' shares of its weight.
    shares: Vec<Edge>,
}

impl Cholesky {
    /// Adds the solution to `sums`, with the last vertex of each component at zero. It uses up
    /// `values`. The vertices from `negated` on count with the opposite sign, on both sides.
    #[inline(always)]
    pub fn add_solution(&self, values: &mut [Lanes], negated: usize, sums: &mut [Lanes]) {
        values[negated..].iter_mut().for_each(|value| *value = lanes(|k| -value[k]));
        let mut start = 0;
        for pivot in &self.pivots {
            let (own, end) = (values[pivot.vertex as usize], start + pivot.edges as usize);
            for &(other, share) in &self.shares[start..end] {
                add_multiple(&mut values[other as usize], share, own);
            }
            start = end;
        }
        for pivot in self.pivots.iter().rev() {
            let (vertex, end) = (pivot.vertex as usize, start);
            start -= pivot.edges as usize;
            let mut own = lanes(|k| values[vertex][k] * pivot.inverse);
            for &(other, share) in &self.shares[start..end] {
                add_multiple(&mut own, share, values[other as usize]);
            }
            values[vertex] = own;
            add_multiple(&mut sums[vertex], if vertex < negated { 1.0 } else { -1.0 }, own);
        }
    }
}
