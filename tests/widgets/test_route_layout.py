from widgets.route_layout import Arrow, Graph, diagrams, graph_of, listing


def parts(drawing, part):
    return {piece.of for row in drawing.rows for piece in row if piece.part == part}


def test_every_node_and_link_can_be_told_apart_whatever_the_names():
    names = ("end", "a-->b", "設計")
    graph = Graph(names, (Arrow("end", "a-->b"), Arrow("a-->b", "設計", dotted=True), Arrow("設計", "end")))
    drawings = diagrams(graph)
    assert [(parts(each, "name"), parts(each, "link")) for each in drawings] == [({0, 1, 2}, {0, 1, 2})] * 3


def test_a_graph_too_dense_to_draw_is_listed():
    names = tuple(map(str, range(40)))
    graph = Graph(names, tuple(Arrow(a, b) for a in names for b in names[:3]))
    assert diagrams(graph) == []
    assert parts(listing(graph, 80), "link-name") == set(range(120))


def test_a_list_counts_the_targets_that_it_does_not_name():
    names = [f"a{number}" for number in range(300)]
    rows = listing(graph_of(dict.fromkeys(names, dict.fromkeys(names, False))), 80).rows
    assert len(rows) == 300
    assert "".join(piece.text for piece in rows[-1]).endswith("a6, a7 and 292 more")


def test_nodes_with_no_link_can_share_one_line_under_the_rest():
    *_, short = diagrams(Graph(("lone", "a", "b", "also lone"), (Arrow("a", "b"),)))
    named = [[piece.of for piece in row if piece.part == "name"] for row in short.rows]
    assert list(filter(None, named)) == [[1, 2], [0, 3]]
