import json

from stream_app.cli.output import counted, note, print_json, print_table, say

HOSTILE = "[bold]Dune[/red] :smile: \x1b]0;owned\x07\x9b2J\r\n\u202e"
SHOWN = r"[bold]Dune[/red] :smile: \x1b]0;owned\x07\x9b2J\r\n\u202e"


def test_text_is_shown_and_never_acted_on(capsys):
    say(HOSTILE)
    note(HOSTILE)
    print_table(["title"], [[HOSTILE]])
    out, err = capsys.readouterr()
    assert out.count(SHOWN) == 2
    assert err == f"{SHOWN}\n"


def test_other_scripts_are_left_alone(capsys):
    say("源氏物語 می\u200cخواهم Éloge")
    assert capsys.readouterr().out == "源氏物語 می\u200cخواهم Éloge\n"


def test_json_is_exact_and_inert(capsys):
    print_json({"title": HOSTILE})
    out = capsys.readouterr().out
    assert json.loads(out) == {"title": HOSTILE}
    assert out.strip().isprintable()


def test_a_long_id_stays_whole_in_a_pipe(capsys):
    print_table(["item", "title"], [["x" * 256, "Dune"]])
    assert capsys.readouterr().out.splitlines()[-1].split() == ["x" * 256, "Dune"]


def test_counts_read_as_words():
    assert (
        counted({"ratings": 0, "interactions": 1200, "erased_events": 1})
        == "1,200 interactions, 1 erased event"
    )
    assert counted({"ratings": 0}) == "nothing"
