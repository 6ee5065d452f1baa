//! How nodes, lines and text look, as SVG elements.

use std::fmt::{Result, Write};

use kurbo::{Line, ParamCurve, ParamCurveArclen, PathSeg, Point, Vec2};

use super::labels::{Labels, badge};
use super::scene::{ACCURACY, ID_SIZE, LABEL_SIZE, Outline, Scene, node_text};
use super::{Marks, Role};
use crate::graph::Graph;

pub(super) const INK: &str = "#1f2933";
pub(super) const GREY: &str = "#5f6b7a";
const BLUE: &str = "#1d5fbf";
/// Light enough for dark text. The first seven also differ to most colour-blind eyes.
const PALETTE: [&str; 12] = [
    "#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#bbcc33", "#c3a0e8",
    "#c9a27c", "#dddddd", "#ffb733", "#b8f2c0",
];

#[derive(Clone, Copy)]
pub(super) struct Pen {
    colour: &'static str,
    width: f64,
    dashed: bool,
    opacity: f64,
}

impl Pen {
    const PLAIN: Self = Self { colour: "#9aa5b1", width: 1.4, dashed: false, opacity: 1.0 };
    pub(super) const STRONG: Self = Self { colour: BLUE, width: 3.0, ..Self::PLAIN };
    pub(super) const BROKEN: Self =
        Self { colour: "#d1242f", width: 1.6, dashed: true, opacity: 1.0 };
    pub(super) const EXTRA: Self = Self { colour: "#9b3bb5", ..Self::BROKEN };

    /// Draws the curves, with an arrowhead at the end of those that say so.
    pub(super) fn draw<'a>(
        self,
        svg: &mut String,
        curves: impl IntoIterator<Item = (&'a PathSeg, bool)>,
    ) -> Result {
        let Self { colour, width, opacity, .. } = self;
        write!(
            svg,
            r#"<g fill="none" stroke="{colour}" stroke-width="{width:.2}" stroke-opacity="{opacity:.2}" fill-opacity="{opacity:.2}""#
        )?;
        if self.dashed {
            write!(svg, r#" stroke-dasharray="{:.1} {:.1}""#, width * 3.5, width * 2.5)?;
        }
        writeln!(svg, ">")?;
        for (curve, has_head) in curves {
            let (tip, mut shaft) = (curve.end(), *curve);
            if has_head {
                let whole = curve.arclen(ACCURACY);
                let length = (6.0 * width.min(1.0) + 2.2 * width).min(whole * 0.6);
                shaft = curve.subsegment(0.0..curve.inv_arclen(whole - length * 0.9, ACCURACY));
                let back = (shaft.end() - tip) / 0.9;
                let [tip, left, right] =
                    [Vec2::ZERO, back + back.turn_90() * 0.42, back - back.turn_90() * 0.42]
                        .map(|to| pair(tip + to));
                writeln!(
                    svg,
                    r#"<polygon points="{tip} {left} {right}" fill="{colour}" stroke="none"/>"#
                )?;
            }
            let way = match shaft {
                PathSeg::Line(_) => "L".into(),
                PathSeg::Quad(quad) => format!("Q {}", pair(quad.p1)),
                PathSeg::Cubic(cubic) => format!("C {} {}", pair(cubic.p1), pair(cubic.p2)),
            };
            writeln!(svg, r#"<path d="M {} {way} {}"/>"#, pair(shaft.start()), pair(shaft.end()))?;
        }
        writeln!(svg, "</g>")
    }

    pub(super) fn cross(self, svg: &mut String, centre: Point) -> Result {
        let strokes =
            [(5.0, 5.0), (5.0, -5.0)].map(|arm| Line::new(centre - arm, centre + arm).into());
        Self { width: 2.2, dashed: false, ..self }
            .draw(svg, strokes.iter().map(|curve| (curve, false)))
    }
}

pub(super) fn pair(p: Point) -> String {
    format!("{:.1},{:.1}", p.x, p.y)
}

/// Text that XML can hold, which has no way to write most control characters.
pub(super) fn escape(text: &str) -> String {
    let is_illegal = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    html_escape::encode_text(&text.replace(is_illegal, "\u{fffd}")).into_owned()
}

/// `at` is halfway up the text's digits.
pub(super) fn text(svg: &mut String, at: Point, size: f64, colour: &str, words: &str) -> Result {
    let (x, y, words) = (at.x, at.y + size * 0.36, escape(words));
    writeln!(
        svg,
        r#"<text x="{x:.1}" y="{y:.1}" font-size="{size}" fill="{colour}">{words}</text>"#
    )
}

/// A box with round ends.
fn pill(svg: &mut String, centre: Point, half_size: Vec2, style: &str) -> Result {
    let (Point { x, y }, Vec2 { x: width, y: height }) = (centre - half_size, half_size * 2.0);
    let radius = half_size.x.min(half_size.y);
    writeln!(
        svg,
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="{radius:.1}" {style}/>"#
    )
}

fn fill(colour: usize) -> String {
    match PALETTE.get(colour) {
        Some(fill) => (*fill).into(),
        // Steps of the golden angle keep any run of hues well apart.
        None => format!(
            "hsl({:.0},70%,{}%)",
            (colour % 3600) as f64 * 137.508 % 360.0,
            62 + colour % 3 * 11
        ),
    }
}

/// The role shows in the rim as well as in the fill, which a colour takes over.
pub(super) fn node(
    svg: &mut String,
    centre: Point,
    outline: Outline,
    role: Role,
    colour: Option<usize>,
) -> Result {
    let (plain_fill, rim, width) = match role {
        Role::Plain => ("#f1f4f8", "#52606d", 1.4),
        Role::Chosen => ("#ffd24d", "#8a4b00", 3.0),
        Role::Target => ("#8fe0bb", "#08613f", 1.6),
        Role::Dead => ("#fde8e8", "#d1242f", 1.6),
    };
    if role == Role::Plain && outline.radius < 6.0 {
        // A dot has no room for a rim.
        let fill = colour.map_or(rim.into(), fill);
        return pill(svg, centre, outline.half_size(), &format!(r#"fill="{fill}""#));
    }
    let fill = colour.map_or(plain_fill.into(), fill);
    let width = width * (outline.radius / 14.0).min(1.0);
    let mut style = format!(r#"fill="{fill}" stroke="{rim}" stroke-width="{width:.2}""#);
    if role == Role::Dead {
        write!(style, r#" stroke-dasharray="{:.1}""#, width * 2.2)?;
    }
    pill(svg, centre, outline.half_size(), &style)?;
    if role == Role::Target {
        pill(svg, centre, outline.half_size() - Vec2::new(2.0, 2.0) * width, &style)?;
    }
    Ok(())
}

pub(super) fn colour_number(svg: &mut String, centre: Point, node: Vec2, colour: usize) -> Result {
    let (offset, half_size) = badge(node, colour);
    pill(svg, centre + offset, half_size, &format!(r#"fill="{INK}""#))?;
    text(svg, centre + offset, 10.0, "#fff", &colour.to_string())
}

pub(super) fn drawing(
    svg: &mut String,
    scene: &Scene,
    labels: &Labels,
    graph: &Graph,
    marks: &Marks,
) -> Result {
    lines(svg, scene, marks)?;
    for label in &labels.placed {
        pill(svg, label.centre, label.half_size, r##"fill="#fff" fill-opacity="0.92""##)?;
        let colour = match label.edge {
            Some(edge) if marks.edge(edge).strong => BLUE,
            Some(_) => GREY,
            None => "#a4400a",
        };
        text(svg, label.centre, LABEL_SIZE, colour, label.text)?;
    }
    let (plain, marked): (Vec<_>, Vec<_>) =
        (0..graph.ids.len()).partition(|&at| marks.node(at).role == Role::Plain);
    // A few marked dots would be lost among thousands.
    let least_radius = if marked.len() <= 20 { 8.0 } else { 0.0 };
    let enlarged = Outline { radius: scene.outline.radius.max(least_radius), ..scene.outline };
    for (nodes, outline) in [(plain, scene.outline), (marked, enlarged)] {
        for at in nodes {
            let (centre, marks) = (scene.centres[at], marks.node(at));
            node(svg, centre, outline, marks.role, marks.colour)?;
            if scene.has_text {
                text(svg, centre, ID_SIZE, INK, &node_text(graph, at))?;
                if let Some(colour) = marks.colour {
                    colour_number(svg, centre, outline.half_size(), colour)?;
                }
            }
        }
    }
    Ok(())
}

fn lines(svg: &mut String, scene: &Scene, marks: &Marks) -> Result {
    let thinning = (scene.outline.radius / 10.0).clamp(0.35, 1.0);
    let mut draw = |pen: Pen, cover: f64, curves: Vec<(&PathSeg, bool)>| {
        // Lines fade if they would `cover` more than their share, so that the others still show.
        let ink: f64 =
            curves.iter().map(|(curve, _)| curve.arclen(ACCURACY) * pen.width * thinning).sum();
        let opacity = (cover * scene.area() / ink).clamp(0.01, 1.0);
        Pen { width: pen.width * thinning, opacity, ..pen }.draw(svg, curves)
    };
    let edges = || scene.edges.iter().enumerate().map(|(at, curve)| (curve, marks.edge(at)));
    for (pen, strong, broken) in
        [(Pen::PLAIN, false, false), (Pen::STRONG, true, false), (Pen::BROKEN, false, true)]
    {
        let chosen =
            edges().filter(|(_, edge)| edge.broken == broken && (broken || edge.strong == strong));
        draw(
            pen,
            if strong || broken { 0.4 } else { 0.15 },
            chosen.map(|(curve, edge)| (curve, edge.arrow.is_some())).collect(),
        )?;
    }
    draw(Pen::EXTRA, 0.15, scene.extra_arrows.iter().map(|curve| (curve, true)).collect())?;
    let mut broken = edges().filter(|(_, edge)| edge.broken);
    broken.try_for_each(|(curve, _)| Pen::BROKEN.cross(svg, curve.eval(0.5)))
}
