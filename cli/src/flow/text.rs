//! A report as tables, and as JSON.

use convoke::flow::ChannelReport;
use serde_json::json;

use super::Report;
use crate::table::{printable, table};

pub(super) fn json(report: &Report) -> String {
    let all = json!({
        "is_balancing": report.is_balancing(),
        "plans": report.plans(),
        "stages": report.stages().collect::<Vec<_>>(),
        "copies": report.copies().collect::<Vec<_>>(),
        "channels": report.channels().collect::<Vec<_>>(),
    });
    format!("{all}\n")
}

/// With about three digits.
pub(super) fn figure(value: f32) -> String {
    let (value, unit) = match value {
        1e7.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let places = if (0.005..100.0).contains(&value) { 1 + usize::from(value < 10.0) } else { 0 };
    format!("{value:.places$}{unit}")
}

pub(super) fn percent(share: f32) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(super) fn state(channel: &ChannelReport<'_>) -> Option<String> {
    match channel.limit {
        _ if !channel.is_connected => Some("disconnected".into()),
        limit => limit.map(|limit| format!("limited to {limit}/s")),
    }
}

fn bottleneck(report: &Report) -> String {
    let stage = report
        .stages()
        .find(|stage| stage.is_bottleneck)
        .map(|stage| format!("the stage {}", stage.name));
    let channel = report.channels().find(|channel| channel.is_bottleneck).map(|channel| {
        format!(
            "the channel {} > {}, {}",
            channel.from,
            channel.to,
            state(&channel).unwrap_or("on a slow link".into())
        )
    });
    printable(stage.or(channel).unwrap_or("none".into()))
}

pub(super) fn tables(report: &Report) -> String {
    let stages = report.stages().map(|stage| {
        let note = [(stage.keeps_state, "keeps state"), (stage.is_pinned, "pinned")]
            .into_iter()
            .find(|note| note.0);
        let copies = report.copies().filter(|copy| copy.stage == stage.name).count().to_string();
        let note = note.map_or("", |note| note.1).into();
        vec![
            stage.name.into(),
            copies,
            stage.items.to_string(),
            figure(stage.rate),
            percent(stage.load),
            note,
        ]
    });
    let copies = report.copies().map(|copy| {
        let (rate, link) =
            (copy.service_rate.map_or("-".into(), figure), figure(copy.link_seconds * 1e3));
        vec![copy.stage.into(), copy.rank.to_string(), copy.items.to_string(), rate, link]
    });
    let channels = report.channels().map(|it| {
        let (name, state) = (format!("{} > {}", it.from, it.to), state(&it).unwrap_or_default());
        vec![
            name,
            figure(it.rate),
            figure(it.byte_rate),
            it.backlog.to_string(),
            percent(it.blocked),
            state,
        ]
    });
    let balancing = if report.is_balancing() { "on" } else { "off" };
    [
        table(&["stage", ">copies", ">items", ">items/s", ">load", ""], stages),
        table(&["copy of", ">rank", ">items", ">true items/s", ">link ms/item"], copies),
        table(&["channel", ">items/s", ">bytes/s", ">backlog", ">blocked", ""], channels),
        format!(
            "bottleneck: {}\nbalancing: {balancing}; plans carried out: {}\n",
            bottleneck(report),
            report.plans()
        ),
    ]
    .join("\n")
}
