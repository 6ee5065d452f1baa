//! Edge lists whose nodes have names.

use super::*;

#[test]
fn every_spelling_gives_the_same_graph() {
    for text in [
        "Paris Lyon 3\nLyon Nice",
        "\u{feff}Paris;Lyon;3,0\r\n;;\r\nLyon;Nice;1\r\n",
        "Paris\tLyon\t3 # a road\nLyon Nice",
        "source,target,weight\nParis,Lyon,3\nLyon,Nice,1",
        "Table 1\n\nSource Target Weight\nParis Lyon 3\nLyon Nice 1",
        "Roads\n\"Paris\" 'Lyon' 3\nLyon Nice 1",
        ",cost,to,from,type\n0,3,Lyon,Paris,road\n1,1,Nice,Lyon,rail",
        "Paris Lyon {'weight': 3}\nLyon Nice {}",
        "graph { Paris -- Lyon [weight=3]; Lyon -- Nice }",
    ] {
        let graph = graph(text, WEIGHTS);
        assert_eq!(shown(&graph), "Paris-Lyon 3, Lyon-Nice 1", "{text:?}");
        assert!(graph.ids == [0, 1, 2] && graph.notes.is_empty(), "{text:?}: {graph:?}");
    }
}

#[test]
fn names_are_kept_whole_and_apart() {
    for (text, expected) in [
        (
            "New York,St. John's\nSt. John's,\"Paris, TX\"",
            "New York-St. John's 1, St. John's-Paris, TX 1",
        ),
        ("from,to\nR&amp;D,x\nx,y", "R&amp;D-x 1, x-y 1"),
        ("C C#\nC# F#", "C-C# 1, C#-F# 1"),
        ("Hall,Room #1\nHall,Room #2", "Hall-Room #1 1, Hall-Room #2 1"),
        ("x 007\nx 7\nx y", "x-007 1, x-7 1, x-y 1"),
        ("a b\nb c\n1 2\n2 c", "a-b 1, b-c 1, 1-2 1, 2-c 1"),
        ("192.168.1.1 192.168.100.200", "192.168.1.1-192.168.100.200 1"),
    ] {
        assert_eq!(shown(&graph(text, WEIGHTS)), expected);
    }
}

#[test]
fn a_row_whose_words_are_nodes_is_no_header() {
    for (text, expected) in [
        ("a b\nb c", "a-b 1, b-c 1"),
        ("x y\ny a\na b", "x-y 1, y-a 1, a-b 1"),
        ("node1,node2\nnode2,node3", "node1-node2 1, node2-node3 1"),
        ("node1,node2\nx,y", "x-y 1"),
    ] {
        assert_eq!(shown(&graph(text, WEIGHTS)), expected);
    }
}

#[test]
fn letters_among_letters_are_an_edge_though_they_come_only_once() {
    for (text, expected) in
        [("A B", "A-B 1"), ("u,v\r\n", "u-v 1"), ("A B\nC D\nD E", "A-B 1"), ("x y\na b", "a-b 1")]
    {
        let graph = graph(text, Needs { root: Some(&expected[..1]), ..WEIGHTS });
        assert_eq!(shown(&graph), expected);
    }
}

#[test]
fn a_skipped_row_that_may_be_an_edge_is_mentioned() {
    for (top, row, more) in [
        ("u v", "u v", ""),
        ("node1 node2", "node1 node2", ""),
        ("start end", "start end", ""),
        ("New York Boston", "New York Boston", ""),
        ("Roads of France\nvon nach Gewicht", "Roads of France", ", and the rows as far as line 2"),
    ] {
        let graph = graph(format!("{top}\nParis Lyon\nLyon Nice"), WEIGHTS);
        assert_eq!(shown(&graph), "Paris-Lyon 1, Lyon-Nice 1");
        assert_eq!(graph.notes, [format!("left out {row:?} on line 1 as a title or header{more}")]);
    }
    let weighted = graph("Roads of France\nvon nach Gewicht\nParis Lyon 3\nLyon Nice 1", WEIGHTS);
    assert_eq!(shown(&weighted), "Paris-Lyon 3, Lyon-Nice 1");
}

#[test]
fn a_row_that_may_be_cut_wrongly_is_refused() {
    assert_refusals(
        NO_WEIGHTS,
        &[
            ("Boston Paris\nBoston New York\nParis Lyon\nLyon Nice", 2, "\"York\" is no weight"),
            ("New York Boston\nBoston Paris", 1, "neither an edge nor a header"),
            ("a -> b\nb -> c", 1, "has no arrows"),
            ("a,b,c\nb,c,d", 1, "is no weight"),
            ("source,weight\nx,1", 1, "which columns are the nodes"),
            ("from,to\nx,\"y\nz\"\nx,w", 2, "quote is not closed"),
            ("x,y\ny;z,x\nx,w\nw,y", 2, "another separator"),
            ("source target\nsource x\nx target", 1, "may be a header or an edge"),
            ("ann 1\nbob 1", 1, "--graph-format names"),
        ],
    );
    assert!(refusal_of(b"Z\xfcrich Bern", "-", NO_WEIGHTS).contains("not UTF-8"));
}

#[test]
fn names_that_look_alike_are_mentioned() {
    for other in ["ZÜRICH", "Zürich.", "Zu\u{308}rich"] {
        let graph = graph(format!("Zürich Bern\nBern {other}"), WEIGHTS);
        assert!(graph.ids.len() == 3 && graph.notes[0].contains("look alike"), "{graph:?}");
    }
}

#[test]
fn names_can_be_asked_for() {
    let graph = load(&b"ann 1\nbob 1"[..], Path::new("-"), Some(Format::Names), WEIGHTS).unwrap();
    assert_eq!(shown(&graph), "ann-1 1, bob-1 1");
}
