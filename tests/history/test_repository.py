"""Tags and checkouts of a real repository."""

from support.git import Project


def test_tags_as_projects_write_them(project):
    tags = {"v1.0.0": "1.0", "1.1": "1.1.0", "rel_1_2_3": "1.2.3", "h5py-1.3": "1.3", "release/1.4rc1": "1.4rc1"}
    commits = {version: project.commit(tag, tag=tag) for tag, version in tags.items()}
    for tag in ("other-1.3", "other-2.0", "v3.0", "3.0", "v11.5"):
        project.commit(tag, tag=tag)
    repository = project.fetched()
    assert {version: repository.release("h5py", version) for version in commits} == commits
    assert [repository.release("h5py", version) for version in ("2.0", "3.0", "1.5")] == [None] * 3


def test_a_checkout_has_its_submodules(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit("Start", {"library.c": "int x;"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendor")
    commit = project.commit("Vendor it", tag="v1")
    folder = project.fetched().check_out(commit, tmp_path / "checkout")
    assert (folder / "vendor/library.c").read_text() == "int x;"
