//! Finding room for the nodes' notes and the edges' labels. One that has none is left out.

use std::collections::{HashMap, HashSet};
use std::f64::consts::TAU;

use kurbo::{ParamCurve, ParamCurveArclen, PathSeg, Point, Vec2};

use super::Marks;
use super::scene::{ACCURACY, LABEL_SIZE, Scene, text_width};
use crate::graph::Graph;

/// The side of the squares in which room is handed out.
const CELL: f64 = 3.0;
/// With more edges than this for each node, nobody could tell which edge a label is on.
const MOST_LABELLED_DEGREE: usize = 5;

pub(super) struct Label<'a> {
    pub(super) text: &'a str,
    pub(super) centre: Point,
    pub(super) half_size: Vec2,
    /// None for a node's note.
    pub(super) edge: Option<usize>,
}

#[derive(Default)]
pub(super) struct Labels<'a> {
    pub(super) placed: Vec<Label<'a>>,
    pub(super) left_out: usize,
    taken: HashSet<(i32, i32)>,
    /// The cells that lines pass through, with the edge if it is the only line there.
    crossed: HashMap<(i32, i32), Option<usize>>,
}

pub(super) fn place<'a>(scene: &Scene, graph: &Graph, marks: &'a Marks) -> Labels<'a> {
    let mut labels = Labels::default();
    if !scene.has_text {
        return labels;
    }
    let node = scene.outline.half_size();
    for (at, &centre) in scene.centres.iter().enumerate() {
        labels.taken.extend(cells(centre, node));
        if let Some(colour) = marks.node(at).colour {
            let (offset, half_size) = badge(node, colour);
            labels.taken.extend(cells(centre + offset, half_size));
        }
    }
    let tangled = graph.edges.len() > MOST_LABELLED_DEGREE * graph.ids.len();
    let edges = scene.edges.iter().enumerate().filter(|&(at, _)| !tangled || marks.edge(at).strong);
    edges.for_each(|(at, curve)| labels.cross(curve, Some(at)));
    scene.extra_arrows.iter().for_each(|curve| labels.cross(curve, None));

    for (at, &centre) in scene.centres.iter().enumerate() {
        let Some(text) = &marks.node(at).note else { continue };
        let reach = node + half_size(text) + Vec2::new(CELL, CELL);
        let around = [4, 12, 0, 8, 2, 6, 14, 10, 3, 5, 1, 7, 13, 11, 15, 9].map(|sixteenths| {
            let way = Vec2::from_angle(f64::from(sixteenths) * TAU / 16.0);
            centre
                + Vec2::new(way.x * reach.x, way.y * reach.y) * (1.0 / way.x.abs().max(way.y.abs()))
        });
        labels.put(text, None, &around);
    }
    // The edges that make the result have first choice.
    for strong in [true, false] {
        for (at, edge) in marks.edges.iter().enumerate().filter(|(_, edge)| edge.strong == strong) {
            let Some(text) = &edge.label else { continue };
            if tangled && !strong {
                labels.left_out += 1;
            } else {
                let shares = [0.5, 0.44, 0.56, 0.38, 0.62, 0.32, 0.68, 0.26, 0.74, 0.2, 0.8];
                // The middle of a broken edge has its cross.
                let along = shares.map(|share| scene.edges[at].eval(share));
                labels.put(text, Some(at), &along[if edge.broken { 7 } else { 0 }..]);
            }
        }
    }
    labels
}

/// The offset from a node's centre, and the half size, of the badge with its colour's number.
pub(super) fn badge(node: Vec2, colour: usize) -> (Vec2, Vec2) {
    let half_width = (text_width(&colour.to_string(), 10.0) / 2.0 + 3.0).max(7.5);
    (Vec2::new(node.x + half_width - 10.0, 2.0 - node.y), Vec2::new(half_width, 7.5))
}

impl<'a> Labels<'a> {
    fn cross(&mut self, curve: &PathSeg, edge: Option<usize>) {
        let steps = (curve.arclen(ACCURACY) / CELL).ceil().max(1.0);
        for step in 0..steps as u32 {
            let owner =
                self.crossed.entry(cell(curve.eval(f64::from(step) / steps))).or_insert(edge);
            *owner = edge.filter(|_| *owner == edge);
        }
    }

    /// Takes the first of the free places that hide least of lines other than its own.
    fn put(&mut self, text: &'a str, edge: Option<usize>, places: &[Point]) {
        let half_size = half_size(text);
        let is_free = |&p: &Point| !cells(p, half_size).any(|cell| self.taken.contains(&cell));
        let hidden = |&p: &Point| {
            let owners = cells(p, half_size).filter_map(|cell| self.crossed.get(&cell));
            owners.filter(|&&owner| owner.is_none() || owner != edge).count()
        };
        match places.iter().copied().filter(is_free).min_by_key(hidden) {
            Some(centre) => {
                self.taken.extend(cells(centre, half_size));
                self.placed.push(Label { text, centre, half_size, edge });
            }
            None => self.left_out += 1,
        }
    }
}

fn half_size(text: &str) -> Vec2 {
    Vec2::new(text_width(text, LABEL_SIZE) / 2.0 + 2.0, LABEL_SIZE / 2.0 + 1.0)
}

fn cell(p: Point) -> (i32, i32) {
    ((p.x / CELL).floor() as i32, (p.y / CELL).floor() as i32)
}

fn cells(centre: Point, half_size: Vec2) -> impl Iterator<Item = (i32, i32)> {
    let (low, high) = (cell(centre - half_size), cell(centre + half_size));
    (low.0..=high.0).flat_map(move |x| (low.1..=high.1).map(move |y| (x, y)))
}
