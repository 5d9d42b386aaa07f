"""Every page of the web app opens on what a release stored."""

import gzip
import html
import json
import re
import shutil
from pathlib import Path

import pytest
from serving import served

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))
TABS = ("overall", "downloads", "rows", "mitigation", "monitor")


def links(page):
    return {html.unescape(link).partition("#")[0] for link in re.findall(r'<a [^>]*href="(/[^"]*)"', page.text)}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_page_of_a_stored_workspace_opens(folder, tmp_path):
    workspace = shutil.copytree(folder / "workspace", tmp_path / "workspace")
    states = {own["title"]: own for own in map(json.loads, map(Path.read_text, workspace.glob("audits/*/state.json")))}
    done = f"/audits/{states['Done']['id']}"
    # The stored records of each task join it, as audits whose files are erased.
    records = sorted(folder.glob("records/*"), key=lambda path: (path.name != "decisions.json.gz", path))
    others = [f"{number:024}" for number, _ in enumerate(records)]
    for audit, path in zip(others, records, strict=True):
        (workspace / "audits" / audit).mkdir()
        (workspace / "audits" / audit / "audit.json").write_bytes(gzip.decompress(path.read_bytes()))
        (workspace / "audits" / audit / "state.json").write_text(json.dumps(states["Done"] | {"kept": False}))

    with served(workspace) as client:
        pages = links(client.get(f"{done}/overall")) | links(client.get("/audits"))
        assert pages >= {f"{done}/{tab}" for tab in TABS}
        pages |= {f"/audits/{audit}/{tab}" for audit in others for tab in TABS[2:]}
        pages.add(f"/compare?audit={states['Done']['id']}&audit={others[0]}")
        assert {page: client.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)

        listed = client.get(f"{done}/rows")
        assert "All 200 rows" in listed.text
        row = client.get(min(link for link in links(listed) if "/rows/" in link))
        assert "The most similar row of another sex" in row.text and "income" in row.text
        for audit in others:
            rows = [link for link in links(client.get(f"/audits/{audit}/rows")) if "/rows/" in link]
            assert all("files are erased" in client.get(link).text for link in rows[:1])
