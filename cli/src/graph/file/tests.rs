use super::*;
use crate::graph::MAX_NODES;

fn edges(bytes: impl AsRef<[u8]>) -> Vec<(u64, u64, u64)> {
    let bytes = bytes.as_ref();
    let Graph { ids, edges, .. } =
        load(bytes).unwrap_or_else(|error| panic!("{}: {error:#}", bytes.escape_ascii()));
    edges.iter().map(|edge| (ids[edge.a], ids[edge.b], edge.weight)).collect()
}

fn refusal(text: &str) -> String {
    match load(text.as_bytes()) {
        Ok(graph) => panic!("{text:?} is read as {graph:?}"),
        Err(error) => format!("{error:#}"),
    }
}

#[test]
fn every_spelling_gives_the_same_graph() {
    for text in [
        "7 2 30\n2 5\n",
        "  7   2 30\r\n\r\n2 5 1",
        "7\t2\t30\t\r2\t\t5\r",
        "7 2\t30\n2\u{a0}5",
        "7, 2, 30,\n,,\n2,\t5,",
        "\u{feff}7;2;30,00;\n;;\n2;5;;",
        "\"7\",\"2\",\"30\"\n\"# a, b\",,\n'2','5',\"\"",
        "# one\n% two\n7 2 30 # three; 4\n2 5% five",
        "7 2 30\n2 7 30\n2 5\n5 2 1\n7 2 30",
        "7.0 2.0 30.0\n2.000000e+00 5e0 +1.",
        "7 2 {'color': '#f00', 'weight': 30}\n2 5 {}",
        "7,2,{'weight': np.float64(30.0), 'x': 2}\n2,5,{'color': 'red'}",
        "A B WEIGHT\n7 2 30\n2 5",
        "Node A Node B Weight\n7 2 30\n2 5",
        "Table 1\nsep=;\n\nvon;nach;Gewicht\n7;2;30\n2;5;1",
        "Roads of 3 towns\n7 2 30\n2 5",
        "My graph\n7 2 30\n2 5",
        "weight,source,target\n30,7,2\n1,2,5",
        "Target Node,Length (km),Source Node\n2,30,7\n5,1,2",
        "cost,x,y\n30,7,2\n1,2,5",
        "# weight source target\n30 7 2\n1 2 5",
        ",source,target,weight\n0,7,2,30\n1,2,5,1",
        "\tx\ty\tz\n0\t7\t2\t30\n1\t2\t5\t1",
        "from\t\tto\t\tdelay\n7\t\t2\t\t30\n2\t\t5\t\t1",
        "Id,Source,Target,Label,Weight,Year\ne0,7,2,\"a, #b\",30,1999\ne1,2,5,,1,2001",
    ] {
        assert_eq!(edges(text), [(7, 2, 30), (2, 5, 1)], "{text:?}");
    }
}

#[test]
fn a_column_that_is_no_weight_is_not_taken_for_one() {
    for text in [
        ",source,target\n0,7,2\n1,2,5",
        ",x,y\n0,7,2\n1,2,5",
        "id,from,to\n1,7,2\n2,2,5",
        "source,target,timestamp\n7,2,99\n2,5,98",
    ] {
        assert_eq!(edges(text), [(7, 2, 1), (2, 5, 1)], "{text:?}");
    }
}

#[test]
fn utf_16_is_read() {
    let units = || "\u{feff}from\tto\r\n7\t2\r\n".encode_utf16();
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(edges(units().flat_map(order).collect::<Vec<_>>()), [(7, 2, 1)]);
    }
}

#[test]
fn ids_are_exact_and_in_order_of_appearance() {
    let graph = load(&b"18446744073709551615 0\n9007199254740993.0 0 1e12"[..]).unwrap();
    assert_eq!(graph.ids, [u64::MAX, 0, (1 << 53) + 1]);
}

const MATRIX: &str = "%%MatrixMarket matrix coordinate integer symmetric\n";

#[test]
fn a_matrix_market_file_is_held_to_its_size_line() {
    assert_eq!(edges(format!("{MATRIX}3 3 2\n2 1 4\n3 2 5")), [(2, 1, 4), (3, 2, 5)]);
    for (body, words) in [
        ("3 3 3\n2 1 4\n3 2 5", "line 2 announces 3 entries, and 2 follow"),
        ("4 4 2\n2 1 4\n3 2 5", "line 2 announces 4 nodes"),
        ("3 4 2\n2 1 4\n3 2 5", "line 2: a graph's matrix is square"),
    ] {
        let error = refusal(&format!("{MATRIX}{body}"));
        assert!(error.starts_with(words), "{error}");
    }
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    for (text, line, words) in [
        ("1 2\r\n\r\n3 4\r\n", 3, "no path joins node 3 to node 1 of line 1"),
        ("1 2\r2 2", 2, "self-loop joins node 2"),
        ("0 1\n1 2 3\n2 1 4", 3, "weight 4, and has weight 3 on line 2"),
        ("-1 2\n2 3", 1, "\"-1\" is negative"),
        ("1 18446744073709551616", 1, "too large"),
        ("1 2 0", 1, "is zero"),
        ("1 2 -3", 1, "is negative"),
        ("1 2 2.5", 1, "not a whole number"),
        ("1 2 2,5", 1, "not a whole number"),
        ("1;2;2,5", 1, "not a whole number"),
        ("1 2 1.00000000000000000001", 1, "not a whole number"),
        ("1 2 1000000000001", 1, "limit is 1000000000000"),
        ("1 2 1e999", 1, "too large"),
        ("1 2 NaN", 1, "not a number"),
        ("1 2 50%", 1, "not a number"),
        ("1,2,#N/A", 1, "not a number"),
        ("1 2 1.000", 1, "thousands separator"),
        ("1,2,\"1,000\"", 1, "thousands separator"),
        ("1;2;1 000", 1, "thousands separator"),
        ("1,2,1,000", 1, "has 4 fields"),
        ("1 2 {'capacity': 3}", 1, "no 'weight'"),
        ("1 2 {'weight': 3", 1, "not a set of attributes"),
        ("1,,3", 1, "lacks a node"),
        ("a\tb\tw\n1\t\t3", 2, "lacks a node"),
        ("1 2\n3", 2, "lacks a node"),
        ("l 2\n2 3", 1, "neither an edge nor a header"),
        ("1O,2O\n2,3", 1, "neither an edge nor a header"),
        ("3\n1 2\n2 3", 1, "neither an edge nor a header"),
        ("from to\nl 2\n2 3", 2, "\"l\" is not a number"),
        ("Paris Lyon 3\nLyon Nice 4", 1, "\"Paris\" is not a number"),
        ("3 2\n1 2\n2 3", 1, "may be an edge or a count"),
        ("4 3\n0 1 5\n1 2 5\n2 3 5", 1, "may be an edge or a count"),
        ("3 2\n1 2 5\n2 3 5", 3, "numbers of nodes and edges"),
        ("3 3 2\n1 2 5\n2 3 5", 1, "numbers of nodes and edges"),
        ("\"from\" \"to\"\n\"1\" 7 2", 2, "the header on line 1 names 2"),
        ("Distance from Paris\n1 2 3", 1, "put # before a title"),
        ("From here to there\n1 2 3", 1, "put # before a title"),
        ("\"x\" \"y\"\n\"1\" 7 2", 2, "the header on line 1 names 2"),
        ("1.23457E+11,2", 1, "lost its last digits"),
        ("l 2 {'color': 'red'}\n2 3 {}", 1, "neither an edge nor a header"),
        ("id,x,y\n1,7,2", 1, "which columns are the nodes"),
        ("from,to,cost,capacity\n1,2,3,4", 1, "which column is the weight"),
    ] {
        let error = refusal(text);
        assert!(
            error.starts_with(&format!("line {line}: ")) && error.contains(words),
            "{text:?}: {error}"
        );
    }
}

#[test]
fn an_edge_that_looks_like_a_count_can_be_made_plain() {
    for text in ["3 2 1\n1 2\n1 3", "from to\n3 2\n1 2\n1 3"] {
        assert_eq!(edges(text), [(3, 2, 1), (1, 2, 1), (1, 3, 1)]);
    }
}

#[test]
fn a_file_without_edges_is_refused() {
    for text in ["", "\u{feff}\n;;\n", "# nothing", "source,target\n", MATRIX] {
        assert_eq!(refusal(text), builder::NO_EDGES);
    }
}

#[test]
fn quoted_text_is_short_and_harmless() {
    let error = refusal(&format!("1 2\n\x1b[2J{} 3", "é".repeat(5000)));
    assert!(error.len() < 200 && error.contains("\\u{1b}[2J"), "{error}");
}

#[test]
fn too_many_nodes_are_refused() {
    let pairs = (0..=MAX_NODES / 2).map(|pair| format!("{} {}\n", 2 * pair, 2 * pair + 1));
    let error = load(pairs.collect::<String>().as_bytes()).unwrap_err();
    assert!(format!("{error:#}").contains("limit of 1000000 nodes"));
}

#[test]
fn so_is_a_line_that_is_too_long() {
    assert!(refusal(&format!("1 2 #{}", " ".repeat(1 << 20))).contains("over 1 MiB"));
}
