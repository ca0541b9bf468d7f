import os

from agent_runtime.core.storage import remove_tree


def test_a_folder_goes_however_deep_an_agent_nested_it(tmp_path):
    (top := tmp_path / "top").mkdir()
    folder = os.open(top, os.O_DIRECTORY)
    for _ in range(1200):
        os.mkdir("d", dir_fd=folder)
        outer, folder = folder, os.open("d", os.O_DIRECTORY, dir_fd=folder)
        os.close(outer)
    os.close(folder)
    (top / "d").chmod(0)

    remove_tree(top)

    assert list(tmp_path.iterdir()) == []


def test_a_link_goes_and_what_it_leads_to_stays_as_it_is(tmp_path):
    (kept := tmp_path / "kept/inner").mkdir(parents=True)
    mode = kept.stat().st_mode
    (link := tmp_path / "link").symlink_to(kept.parent)

    remove_tree(link)

    assert (link.is_symlink(), kept.stat().st_mode) == (False, mode)
