//! The nodes' sizes and the edges' routes, in pixels.

use kurbo::{CubicBez, Line, ParamCurve, ParamCurveNearest, PathSeg, Point, QuadBez, Vec2};

use super::{Marks, bounds, layout};
use crate::graph::{Edge, Graph, Topology};

pub(super) const ID_SIZE: f64 = 14.0;
pub(super) const LABEL_SIZE: f64 = 12.0;
/// A drawing that is wider or higher is scaled down to this.
pub(super) const LARGEST: f64 = 1800.0;
/// If it would have to shrink more, text could not be read, and nodes are dots.
const LEAST_ZOOM: f64 = 0.55;
/// How many pairs of an edge and a node may be tested for a collision.
const COLLISION_TESTS: usize = 1_000_000;
/// How far off a length or a distance may be.
pub(super) const ACCURACY: f64 = 0.1;
/// A longer name is cut short.
const LONGEST_NAME: usize = 20;

/// An estimate, since the viewer chooses the font. It suits digits in a wide one.
pub(super) fn text_width(text: &str, size: f64) -> f64 {
    text.chars().map(|c| if c.is_ascii() { 0.62 } else { 1.0 }).sum::<f64>() * size
}

/// What stands in a node.
pub(super) fn node_text(graph: &Graph, node: usize) -> String {
    let label = graph.label(graph.ids[node]).to_string();
    if label.chars().nth(LONGEST_NAME).is_none() {
        return label;
    }
    label.chars().take(LONGEST_NAME - 1).chain(['…']).collect()
}

/// A circle, which is stretched for long ids: all within `radius` of a level line.
#[derive(Clone, Copy)]
pub(super) struct Outline {
    pub(super) radius: f64,
    /// Half the length of the line.
    pub(super) stretch: f64,
}

impl Outline {
    pub(super) fn half_size(self) -> Vec2 {
        Vec2::new(self.radius + self.stretch, self.radius)
    }

    /// How far outside the outline a point is, that is at `offset` from the centre.
    pub(super) fn distance(self, offset: Vec2) -> f64 {
        Vec2::new((offset.x.abs() - self.stretch).max(0.0), offset.y).length() - self.radius
    }
}

pub(super) struct Scene {
    pub(super) centres: Vec<Point>,
    pub(super) outline: Outline,
    /// From rim to rim, and towards the node that the edge points to, if any.
    pub(super) edges: Vec<PathSeg>,
    pub(super) extra_arrows: Vec<PathSeg>,
    pub(super) has_text: bool,
    /// Pixels for one unit of the layout.
    unit: f64,
}

impl Scene {
    pub(super) fn new(graph: &Graph, marks: &Marks) -> Self {
        let positions = layout::positions(graph);
        let widest_id = (0..graph.ids.len())
            .map(|node| text_width(&node_text(graph, node), ID_SIZE))
            .fold(0.0, f64::max);
        let mut outline = Outline { radius: 17.0, stretch: (widest_id / 2.0 - 10.0).max(0.0) };
        let notes = marks.nodes.iter().filter_map(|node| node.note.as_deref());
        let labels = marks.edges.iter().filter_map(|edge| edge.label.as_deref());
        let widest =
            notes.chain(labels).map(|text| text_width(text, LABEL_SIZE)).fold(0.0, f64::max);
        let mut unit = 2.0 * outline.half_size().x + 40.0 + widest.min(120.0);

        let extent = bounds(&positions).size().max_side();
        let has_text = extent * unit * LEAST_ZOOM <= LARGEST;
        if has_text {
            // A small graph has room to spare.
            unit = unit.max((600.0 / extent).min(unit + 30.0));
        } else {
            unit = 1400.0 / extent;
            outline = Outline { radius: (unit * 0.25).clamp(1.5, 9.0), stretch: 0.0 };
        }
        let centres = positions.into_iter().map(|p| (p.to_vec2() * unit).to_point()).collect();
        let mut scene =
            Self { centres, outline, edges: Vec::new(), extra_arrows: Vec::new(), has_text, unit };
        let careful = has_text && graph.ids.len() * graph.edges.len() <= COLLISION_TESTS;
        let edges = graph.edges.iter().enumerate();
        scene.edges = edges
            .map(|(at, edge)| scene.edge(graph, edge, marks.edge(at).arrow, careful))
            .collect();
        let extra = marks.extra_arrows.iter();
        scene.extra_arrows =
            extra.map(|&(from, to)| scene.extra_arrow(from, to, careful)).collect();
        scene
    }

    /// About how many pixels the drawing covers.
    pub(super) fn area(&self) -> f64 {
        bounds(&self.centres).inflate(self.unit / 2.0, self.unit / 2.0).area()
    }

    fn edge(
        &self,
        graph: &Graph,
        &Edge { a, b, .. }: &Edge,
        arrow: Option<usize>,
        careful: bool,
    ) -> PathSeg {
        let (from, to) = (self.centres[a], self.centres[b]);
        let is_long = (to - from).length() > 2.0 * self.unit;
        let curve = match graph.topology {
            Some(Topology::Lattice { .. }) if is_long => bypass(from, to, 0.62 * self.unit),
            Some(Topology::Lattice { .. } | Topology::Complete(_)) => arc(from, to, 0.0),
            _ if careful => self.clearest_arc(a, b, &[0.0, 12.0, -12.0, 24.0, -24.0, 38.0, -38.0]),
            _ => arc(from, to, 0.0),
        };
        self.trim(if arrow == Some(a) { curve.reverse() } else { curve })
    }

    fn extra_arrow(&self, a: usize, b: usize, careful: bool) -> PathSeg {
        let (from, to) = (self.centres[a], self.centres[b]);
        let bend = ((to - from).length() * 0.12).max(self.unit * 0.2);
        let curve = if a == b {
            let reach = 3.5 * self.outline.radius;
            CubicBez::new(from, from + (-reach, -reach), from + (reach, -reach), from).into()
        } else if careful {
            self.clearest_arc(a, b, &[1.0, 1.5, -1.0, 2.0, -1.5, 2.6].map(|more| bend * more))
        } else {
            arc(from, to, bend)
        };
        self.trim(curve)
    }

    /// The first of the `bends` that touches the fewest other nodes, which it would seem to join.
    fn clearest_arc(&self, a: usize, b: usize, bends: &[f64]) -> PathSeg {
        let arc = |bend| arc(self.centres[a], self.centres[b], bend);
        let touches = |&bend: &f64| {
            let (curve, reach) = (arc(bend), bend.abs() + self.outline.half_size().x + 6.0);
            let others =
                self.centres.iter().enumerate().filter(|&(node, _)| node != a && node != b);
            let near = others.filter(|&(_, &c)| {
                Line::new(curve.start(), curve.end()).nearest(c, ACCURACY).distance_sq
                    < reach * reach
            });
            near.filter(|&(_, &centre)| self.touches(&curve, centre)).count()
        };
        let clear = bends.iter().copied().find(|bend| touches(bend) == 0);
        arc(clear.or_else(|| bends.iter().copied().min_by_key(touches)).unwrap_or(0.0))
    }

    pub(super) fn touches(&self, curve: &PathSeg, centre: Point) -> bool {
        let probes = [-1.0, 0.0, 1.0].map(|side| centre + (side * self.outline.stretch, 0.0));
        let nearest = probes.map(|probe| curve.eval(curve.nearest(probe, ACCURACY).t));
        nearest.iter().any(|&p| self.outline.distance(p - centre) < 5.0)
    }

    /// Shortens a curve between two nodes' centres to one between their rims.
    fn trim(&self, curve: PathSeg) -> PathSeg {
        let rim = |end: f64| {
            let (centre, mut inside, mut outside) = (curve.eval(end), end, 0.5);
            for _ in 0..16 {
                let middle = f64::midpoint(inside, outside);
                let gap = self.outline.distance(curve.eval(middle) - centre);
                *(if gap < self.outline.radius / 12.0 { &mut inside } else { &mut outside }) =
                    middle;
            }
            inside
        };
        curve.subsegment(rim(0.0)..rim(1.0))
    }
}

/// Its middle is `bend` to the left of the straight line.
fn arc(a: Point, b: Point, bend: f64) -> PathSeg {
    if bend == 0.0 {
        return Line::new(a, b).into();
    }
    QuadBez::new(a, a.midpoint(b) + (a - b).normalize().turn_90() * (2.0 * bend), b).into()
}

/// Like an arc, but it swings out at once, and so clears the nodes between the two.
fn bypass(a: Point, b: Point, bend: f64) -> PathSeg {
    let out = (a - b).normalize().turn_90() * (bend / 0.75);
    CubicBez::new(a, a + out, b + out, b).into()
}
