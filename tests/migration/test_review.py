"""A guess is exported only once it is reviewed, and a new proposal keeps the review."""

import csv
import io
import json

import openpyxl
import pytest
import xlsxwriter
from openpyxl.comments import Comment

import siteatlas
from siteatlas import SitemapError
from tests.support.documents import write_files

SITE = "https://example.com"
KEPT = ("/", "/contact")
GUESS = f"{SITE}/guide"
PLUGIN_HEADER = "source,target,regex,code,type,hits,title,status\n/old,/new,0,301,url,0,,active\n"


def join_urls(*paths):
    return "".join(f"{SITE * path.startswith('/')}{path}\n" for path in paths)


def read_rows(path):
    return {row["from"].removeprefix(SITE): row for row in csv.DictReader(io.StringIO(path.read_text()))}


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows.values() for name in row)))
        writer.writeheader()
        writer.writerows(rows.values())


@pytest.fixture(name="propose")
def provide_proposer(cli, tmp_path):
    def propose_sheet(name="sheet.csv", old=(), new=()):
        """`/a.html` is sure, `/guide` is to review because its target is on a new host, and `/zebra` has no target."""
        old_text = join_urls(*KEPT, "/a.html", "/guide", "/zebra", *old)
        write_files(
            tmp_path, {"old.txt": old_text, "new.txt": join_urls(*KEPT, "/a/", "https://example.org/guide", *new)}
        )
        return cli("redirects", tmp_path / "old.txt", tmp_path / "new.txt", "-o", tmp_path / name)

    return propose_sheet


def test_an_unedited_guess_is_left_out_and_counted(cli, propose, tmp_path):
    propose()
    command = ("redirects", "--from-sheet", tmp_path / "sheet.csv", "-f", "netlify")
    run = cli(*command)
    assert (run.status, run.out) == (0, "/a.html  /a/  301\n")
    assert "left for review: 1 proposal" in run.err
    assert "example.org/guide" in cli(*command, "--include-review").out


@pytest.mark.parametrize(
    ("path", "edit", "expected_target"),
    [
        ("/guide", {"status": "sure"}, "https://example.org/guide"),
        ("/guide", {"status": "OK"}, "https://example.org/guide"),
        ("/guide", {"to": "/contact"}, f"{SITE}/contact"),
        ("/guide", {"status": "Review", "reason": "sorted and saved"}, None),
        ("/guide", {"status": "needs legal review"}, None),
        ("/guide", {"status": "on hold"}, None),
        ("/guide", {"status": "reviewed"}, "https://example.org/guide"),
        ("/guide", {"status": "rejected"}, None),
        ("/guide", {"to": ""}, None),
        ("/a.html", {"status": "none"}, None),
        ("/a.html", {"status": "review"}, None),
        ("/zebra", {"to": "/contact"}, f"{SITE}/contact"),
    ],
)
def test_an_edit_decides_the_row_and_survives_a_new_proposal(propose, tmp_path, path, edit, expected_target):
    propose()
    rows = read_rows(sheet := tmp_path / "sheet.csv")
    rows[path] |= edit
    write_rows(sheet, rows)
    for _ in range(2):
        pairs = dict(siteatlas.plan_redirects(from_sheet=sheet).select_pairs().rows())
        assert pairs.get(SITE + path) == expected_target
        assert propose().status == 0


def test_an_unedited_guess_does_not_pass_the_gate(cli, propose, tmp_path):
    propose()
    run = cli("diff", tmp_path / "old.txt", tmp_path / "new.txt", "--redirects", tmp_path / "sheet.csv")
    assert run.status == 1 and "2 pages removed with no redirect" in run.out


def test_deleting_the_status_column_accepts_no_guess(propose, tmp_path):
    propose()
    rows = read_rows(sheet := tmp_path / "sheet.csv")
    write_rows(sheet, {path: {name: row[name] for name in ("from", "to", "proposed")} for path, row in rows.items()})
    assert siteatlas.plan_redirects(from_sheet=sheet).summary == {"sure": 1, "review": 1, "none": 1}


def test_a_new_proposal_updates_only_the_unedited_rows(propose, tmp_path):
    propose(old=["/back", "/back-with-note"])
    rows = read_rows(sheet := tmp_path / "sheet.csv")
    rows["/zebra"]["owner"] = rows["/back-with-note"]["owner"] = "- Sales, EU"
    rows["/own"] = {"from": "/own", "to": "/contact"}
    write_rows(sheet, rows)
    sheet.write_text(f"Relaunch\n{sheet.read_text()}")
    propose(old=["/b.html"], new=["/zebra/", "/b/", "/back", "/back-with-note"])
    title, _, text = sheet.read_text().partition("\n")
    sheet.write_text(text)
    assert title == "Relaunch"
    assert {path: (row["to"].removeprefix(SITE), row["owner"]) for path, row in read_rows(sheet).items()} == {
        "/a.html": ("/a/", ""),
        "/guide": ("https://example.org/guide", ""),
        "/zebra": ("/zebra/", "- Sales, EU"),
        "/back-with-note": ("", "- Sales, EU"),
        "/own": ("/contact", ""),
        "/b.html": ("/b/", ""),
    }


@pytest.mark.parametrize("text", ["Old URL;New URL\n/zebra;/contact\n/a.html;\n", "/zebra,/contact\n/a.html,\n"])
def test_a_sheet_with_no_record_keeps_its_targets_and_rejections(propose, tmp_path, text):
    (tmp_path / "sheet.csv").write_text(text)
    assert propose().status == 0
    plan = siteatlas.plan_redirects(from_sheet=tmp_path / "sheet.csv")
    assert plan.table["status"].to_list() == ["sure", "none", "review"]


def test_a_workbook_keeps_its_other_worksheets_and_comments(propose, tmp_path):
    propose("sheet.xlsx", old=["/back"])
    workbook = openpyxl.load_workbook(path := tmp_path / "sheet.xlsx")
    row = next(row for row in workbook.active if row[0].value == f"{SITE}/zebra")
    row[1].value, row[1].comment = "/contact", Comment("Agreed", "Reviewer")
    workbook.create_sheet("Notes")["A1"] = "=1+1"
    workbook.save(path)
    assert propose("sheet.xlsx", old=["/b.html"], new=["/b/", "/back"]).status == 0
    workbook = openpyxl.load_workbook(path)
    assert workbook["Notes"]["A1"].value == "=1+1"
    assert [row[1].comment.text for row in workbook.active if row[1].comment] == ["Agreed"]
    plan = siteatlas.plan_redirects(from_sheet=path)
    assert (len(plan), plan.export("netlify").text) == (
        5,
        "/a.html  /a/  301\n/zebra  /contact  301\n/b.html  /b/  301\n",
    )


def test_a_target_that_a_formula_computes_survives_a_new_proposal(propose, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "sheet.xlsx") as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["from", "to", "slug"])
        worksheet.write_row(1, 0, ["/zebra", None, "contact"])
        worksheet.write_formula(1, 1, '="/"&C2', None, "/contact")
    assert propose("sheet.xlsx").status == 0
    assert (f"{SITE}/zebra", f"{SITE}/contact") in siteatlas.plan_redirects(from_sheet=path).select_pairs().rows()


def test_a_sheet_keeps_its_separator_and_line_endings(propose, tmp_path):
    (path := tmp_path / "sheet.csv").write_bytes(b"sep=;\r\nfrom;to\r\n/zebra;/contact\r\n")
    assert propose().status == 0
    assert path.read_bytes().startswith(b"sep=;\r\nfrom;to;status;")
    assert len(siteatlas.plan_redirects(from_sheet=path)) == 3


def test_a_merge_names_a_rejected_url_that_an_earlier_export_redirects(cli, propose, tmp_path):
    propose()
    export = ("redirects", "--from-sheet", sheet := tmp_path / "sheet.csv", "-o", tmp_path / ".htaccess")
    assert "rejected" not in cli(*export).err
    rows = read_rows(sheet)
    rows["/a.html"]["to"] = ""
    write_rows(sheet, rows)
    assert "still redirects 1 rejected URL, as a merge deletes no rule: /a.html" in cli(*export).err


@pytest.mark.parametrize(("name", "text"), [("notes.csv", "name,phone\nA,1\n"), ("sheet.xlsx", "from,to\n/a,/b\n")])
def test_a_file_that_is_no_sheet_is_not_overwritten(propose, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert (propose(name).status, (tmp_path / name).read_text()) == (2, text)


def test_a_json_plan_is_replaced_only_while_unedited(propose, tmp_path):
    assert [propose("plan.json").status for _ in range(2)] == [0, 0]
    plan = json.loads((path := tmp_path / "plan.json").read_text())
    plan["redirects"][-1]["to"] = "/contact"
    path.write_text(json.dumps(plan))
    assert (propose("plan.json").status, json.loads(path.read_text())) == (2, plan)


def test_decisions_reach_the_export_and_the_sheet():
    old, new = join_urls(*KEPT, "/a.html", "/guide", "/zebra"), join_urls(*KEPT, "/a/", "https://example.org/guide")
    plan = siteatlas.plan_redirects(old.split(), new.split())
    reviewed = plan.apply_decisions(
        {f"{SITE}/a.html": None, GUESS: "https://example.org/guide", f"{SITE}/zebra": "/contact"}
    )
    expected = [(GUESS, "https://example.org/guide"), (f"{SITE}/zebra", f"{SITE}/contact")]
    assert reviewed.select_pairs().rows() == expected
    assert siteatlas.plan_redirects(from_sheet=reviewed.to_csv().encode()).select_pairs().rows() == expected
    assert plan.apply_decisions({}).table.equals(plan.table)
    for decisions in ({"/unknown": "/a"}, {GUESS: "javascript:alert(1)"}, {GUESS: "//example.org"}, {GUESS: "/a\nb"}):
        with pytest.raises(SitemapError):
            plan.apply_decisions(decisions)


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        (PLUGIN_HEADER + r"/blog/(\d+)/(.+),/posts/$2,1,301,url,0,,active", 3, "regular expression"),
        (PLUGIN_HEADER + "/sale,/promo,0,302,url,0,,active", 3, "temporary"),
        (PLUGIN_HEADER + "/sale,/promo,0,301,url,0,,disabled", 0, "1 disabled row"),
        (PLUGIN_HEADER + "/sale,,0,410,error,0,,active", 0, "no target"),
        (
            "id,source,matching,destination,type,status\n1,old,exact,new,301,active\n2,blog,start,/b,301,active",
            3,
            "regular",
        ),
        ("Origin,Target,Type,Format\nold,new,301,plain\n^/blog/(.*),/b/$1,301,regex", 3, "regular expression"),
        (PLUGIN_HEADER + "/sale,/promo,0,410,error,0,,active", 0, "no target"),
        ("/old,/new,0,301\n/blog/(.*),/b/$1,1,301", 3, "regular expression"),
        ("/old,/new,0,301\n/sale,/promo,0,302", 3, "temporary"),
        ("/old,/new,301\n/sale,/promo,307", 3, "temporary"),
    ],
)
def test_only_the_active_permanent_literal_rows_of_a_plugin_are_exported(cli, tmp_path, text, status, cause):
    (tmp_path / "plugin.csv").write_text(text)
    run = cli("redirects", "--from-sheet", tmp_path / "plugin.csv", "-f", "netlify")
    assert (run.status, run.out) == (status, "/old  /new  301\n")
    assert cause in run.err


@pytest.mark.parametrize(
    ("path", "status"),
    [("/blog/2020/contact", 0), ("/blog/2020/x", 1), ("/sale", 0), ("/off", 1), ("/help", 0), ("/help/x", 1)],
)
def test_the_gate_evaluates_the_rows_of_a_plugin(cli, tmp_path, path, status):
    rows = (
        r"^/blog/(\d+)/(.+),/$2,1,301,url,0,,active",
        "/sale,/contact,0,302,url,0,,active",
        "^/help,/contact,1,301,url,0,,active",
        "/off,/,0,301,url,0,,disabled",
    )
    files = {
        "old.txt": join_urls(*KEPT, path),
        "new.txt": join_urls(*KEPT),
        "rules.csv": PLUGIN_HEADER + "\n".join(rows),
    }
    write_files(tmp_path, files)
    assert (
        cli("diff", tmp_path / "old.txt", tmp_path / "new.txt", "--redirects", tmp_path / "rules.csv").status == status
    )
