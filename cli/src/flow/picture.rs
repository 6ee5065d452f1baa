//! A report as SVG: stages as boxes from top to bottom, with the bottleneck in red.

use std::collections::HashMap;

use itertools::Itertools;
use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation;
use layout::core::color::Color;
use layout::core::style::{LineStyleKind, StyleAttr};
use layout::std_shapes::render::get_shape_size;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

use super::Report;
use super::text::{figure, percent, state};
use crate::table::printable;

const FONT: usize = 14;
/// A box names no more ranks than this.
const NAMED: usize = 6;

fn style(is_bottleneck: bool) -> StyleAttr {
    let (line, width, fill) =
        if is_bottleneck { (0xc62828ff, 3, 0xffe3e0ff) } else { (0x37474fff, 1, 0xeef3f7ff) };
    StyleAttr::new(Color::new(line), width, Some(Color::new(fill)), 8, FONT)
}

fn label(lines: impl IntoIterator<Item = String>, is_bottleneck: bool) -> String {
    lines.into_iter().chain(is_bottleneck.then(|| "BOTTLENECK".into())).map(printable).join("\n")
}

pub(super) fn draw(report: &Report) -> String {
    let (mut graph, mut boxes) = (VisualGraph::new(Orientation::TopToBottom), HashMap::new());
    for stage in report.stages() {
        let ranks = match report
            .copies()
            .filter(|copy| copy.stage == stage.name)
            .map(|copy| copy.rank)
            .collect_vec()
        {
            many if many.len() > NAMED => format!("on {} ranks", many.len()),
            few => format!("on rank {}", few.iter().join(", ")),
        };
        let lines = [stage.name.into(), ranks, format!("load {}", percent(stage.load))];
        let shape = ShapeKind::new_box(&label(lines, stage.is_bottleneck));
        let size = get_shape_size(Orientation::TopToBottom, &shape, FONT, false);
        let element =
            Element::create(shape, style(stage.is_bottleneck), Orientation::LeftToRight, size);
        boxes.insert(stage.name, graph.add_node(element));
    }
    for channel in report.channels() {
        let lines = [format!("{}/s", figure(channel.rate)), format!("backlog {}", channel.backlog)];
        let mut arrow =
            Arrow::simple(&label(lines.into_iter().chain(state(&channel)), channel.is_bottleneck));
        arrow.look = style(channel.is_bottleneck);
        arrow.line_style =
            if channel.is_connected { LineStyleKind::Normal } else { LineStyleKind::Dashed };
        if let (Some(&from), Some(&to)) = (boxes.get(channel.from), boxes.get(channel.to)) {
            graph.add_edge(arrow, from, to);
        }
    }
    let mut svg = SVGWriter::new();
    if !boxes.is_empty() {
        graph.do_it(false, false, false, &mut svg);
    }
    svg.finalize()
}
