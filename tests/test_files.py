import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from kgner.errors import KgnerError
from kgner.files import (
    MANIFEST,
    protect_output,
    read_manifest,
    write_directory_atomically,
    write_file_atomically,
    write_manifest,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")


@pytest.fixture
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def list_names(directory):
    return sorted(entry.name for entry in directory.iterdir())


def write_file(path, command="predict", content=b"first", overwrite=False):
    with protect_output(path, command, overwrite), write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_model(path, command="train", content=b"first", overwrite=False, name="weights"):
    with (
        protect_output(path, command, overwrite),
        write_directory_atomically(path, "model") as directory,
    ):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)
        write_manifest(directory, "model", 1)


def write_plain_directory(
    path, command="convert", content=b"first", overwrite=False, name="weights"
):
    with (
        protect_output(path, command, overwrite),
        write_directory_atomically(path, "brat") as directory,
    ):
        (directory / name).write_bytes(content)


def get_data_file(path):
    return path / "weights" if path.is_dir() else path


def write_size_only_model(path, **metadata):
    path.mkdir()
    (path / "weights").write_bytes(b"first")
    manifest = {"kind": "model", "format": 1, "record": metadata, "files": {"weights": 5}}
    (path / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


all_writers = pytest.mark.parametrize("write", [write_file, write_model, write_plain_directory])


@all_writers
def test_command_replaces_its_unchanged_output(write, tmp_path):
    write(tmp_path / "out")
    write(tmp_path / "out", content=b"second")
    assert get_data_file(tmp_path / "out").read_bytes() == b"second"
    assert list_names(tmp_path) == ["out"]


@all_writers
def test_modified_output_requires_overwrite(write, tmp_path):
    write(tmp_path / "out")
    data_file = get_data_file(tmp_path / "out")
    data_file.write_bytes(b"fixed")  # The same size as before.
    with pytest.raises(KgnerError, match=r"has changed since .* --overwrite"):
        write(tmp_path / "out")
    assert data_file.read_bytes() == b"fixed"
    write(tmp_path / "out", content=b"second", overwrite=True)
    assert data_file.read_bytes() == b"second"


@all_writers
def test_output_of_another_command_requires_overwrite(write, tmp_path):
    write(tmp_path / "out", "one")
    with pytest.raises(KgnerError, match=r"written by `kgner one`.* --overwrite"):
        write(tmp_path / "out", "two")


def test_predict_and_match_replace_each_others_output(tmp_path):
    write_file(tmp_path / "out", "predict")
    write_file(tmp_path / "out", "match", b"second")
    assert (tmp_path / "out").read_bytes() == b"second"


def test_unrecorded_file_is_not_claimed_by_a_run_that_writes_nothing(tmp_path):
    (tmp_path / "out").write_bytes(b"mine")
    with protect_output(tmp_path / "out", "predict", overwrite=True):
        pass
    with pytest.raises(KgnerError, match=r"no record .* --overwrite"):
        write_file(tmp_path / "out")


def test_empty_file_and_empty_directory_are_replaced(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "model").mkdir()
    write_file(tmp_path / "file")
    write_model(tmp_path / "model")
    assert (tmp_path / "file").read_bytes() == (tmp_path / "model/weights").read_bytes() == b"first"


def test_output_is_recorded_when_a_later_step_fails(tmp_path):
    with pytest.raises(ZeroDivisionError), protect_output(tmp_path / "out", "predict"):
        with write_file_atomically(tmp_path / "out") as temporary_path:
            temporary_path.write_bytes(b"first")
        raise ZeroDivisionError
    write_file(tmp_path / "out", content=b"second")
    assert (tmp_path / "out").read_bytes() == b"second"


def test_output_modified_during_the_run_is_kept(tmp_path):
    write_file(tmp_path / "out")
    with (
        pytest.raises(KgnerError, match="changed during this run"),
        protect_output(tmp_path / "out", "predict"),
        write_file_atomically(tmp_path / "out") as temporary_path,
    ):
        temporary_path.write_bytes(b"second")
        (tmp_path / "out").write_bytes(b"corrected")
    assert (tmp_path / "out").read_bytes() == b"corrected"
    assert temporary_path.read_bytes() == b"second"


def test_second_writer_is_refused_even_with_overwrite(tmp_path):
    with protect_output(tmp_path / "out", "train"), pytest.raises(KgnerError, match="Another run"):
        write_model(tmp_path / "out", overwrite=True)
    assert list_names(tmp_path) == []


def test_cache_record_contains_no_name_or_text(tmp_path, monkeypatch):
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path / "cache"))
    write_plain_directory(tmp_path / "zhang", content=b"secret", name="wang.txt")
    [record] = filter(Path.is_file, (tmp_path / "cache").rglob("*"))
    stored = record.name + record.read_text(encoding="ascii")
    assert not any(word in stored for word in ("zhang", "wang", "secret"))


def test_unwritable_cache_does_not_fail_the_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KGNER_CACHE", str(tmp_path / "file" / "cache"))
    write_file(tmp_path / "out")
    with pytest.raises(KgnerError, match="no record"):
        write_file(tmp_path / "out")


@pytest.mark.parametrize(
    ("metadata", "writer", "other"), [({}, "train", "export"), ({"export": {}}, "export", "train")]
)
def test_size_only_model_is_replaced_only_by_its_command(metadata, writer, other, tmp_path):
    write_size_only_model(tmp_path / "out", **metadata)
    assert read_manifest(tmp_path / "out", "model", 1)["files"] == {"weights": 5}
    with pytest.raises(KgnerError, match=f"written by `kgner {writer}`"):
        write_model(tmp_path / "out", other)
    write_model(tmp_path / "out", writer, b"second")
    assert (tmp_path / "out/weights").read_bytes() == b"second"


def test_checksum_detects_same_size_damage_in_a_subdirectory(tmp_path):
    write_model(tmp_path / "out", name="member/weights")
    (tmp_path / "out/member/weights").write_bytes(b"fi\0\0\0")
    with pytest.raises(KgnerError, match="weights is damaged or comes from another run"):
        read_manifest(tmp_path / "out", "model", 1)
    assert read_manifest(tmp_path / "out", "model", 1, editable=["member/weights"])


@pytest.mark.parametrize("write", [write_model, write_plain_directory])
def test_replacing_a_directory_deletes_only_files_that_kgner_wrote(write, tmp_path):
    (tmp_path / "notes").write_bytes(b"mine")
    write(tmp_path / "out")
    (tmp_path / "notes").rename(tmp_path / "out/notes")
    write(tmp_path / "out", name="other", overwrite=True)
    assert set(list_names(tmp_path / "out")) - {MANIFEST} == {"notes", "other"}


@posix_only
def test_replacing_a_directory_keeps_its_mode_links_and_inode(tmp_path, monkeypatch):
    write_model(tmp_path / "out")
    (tmp_path / "notes").write_bytes(b"private")
    (tmp_path / "out/link").symlink_to(tmp_path / "notes")
    (tmp_path / "out").chmod(0o700)
    monkeypatch.chdir(tmp_path / "out")
    write_model(Path(), content=b"second")
    assert Path("weights").read_bytes() == b"second"
    assert Path("link").is_symlink()
    assert get_mode(tmp_path / "out") == 0o700


def test_mount_point_is_written_from_inside(tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path / "out")
    with protect_output(tmp_path / "out", "train"):
        assert list_names(tmp_path) == ["out"]
    write_model(tmp_path / "out")
    assert list_names(tmp_path / "out") == [MANIFEST, "weights"]


@posix_only
def test_temporary_paths_are_private_until_renamed(tmp_path, default_umask):
    with write_file_atomically(tmp_path / "file") as temporary_path:
        assert get_mode(temporary_path) == 0o600
    with write_directory_atomically(tmp_path / "directory", "model") as temporary_path:
        assert get_mode(temporary_path) == 0o700
    assert (get_mode(tmp_path / "file"), get_mode(tmp_path / "directory")) == (0o644, 0o755)
    (tmp_path / "file").chmod(0o640)
    write_file(tmp_path / "file")
    assert get_mode(tmp_path / "file") == 0o640


def test_next_run_deletes_the_temporary_paths_of_a_killed_process(tmp_path):
    program = (
        "import os; from kgner.files import *\n"
        "with protect_output('a[1].csv', 'predict'), write_file_atomically('a[1].csv') as file, "
        "write_directory_atomically('model', 'model') as directory:\n"
        "    file.write_bytes(b'text'); (directory / 'weights').touch()\n"
        "    os.mkdir(f'{file}-auxiliary'); os._exit(1)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=False)
    assert len(list_names(tmp_path)) == 6
    write_file(tmp_path / "a[1].csv")
    write_model(tmp_path / "model")
    assert list_names(tmp_path) == ["a[1].csv", "model"]


def test_temporary_file_of_a_running_writer_is_kept(tmp_path):
    with write_file_atomically(tmp_path / "out") as temporary_path:
        temporary_path.write_bytes(b"outer")
        write_file(tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"outer"


@pytest.mark.parametrize("write", [write_file, write_model])
def test_failed_rename_keeps_the_old_and_the_new_output(write, tmp_path, monkeypatch):
    write(tmp_path / "out")

    def rename_unless_new(source, destination):
        if source.read_bytes() == b"second":
            raise OSError(16, "Device or resource busy")
        os.replace(source, destination)  # noqa: PTH105

    with monkeypatch.context() as patch, pytest.raises(KgnerError, match="busy") as error:
        patch.setattr(Path, "rename", rename_unless_new)
        patch.setattr(Path, "replace", rename_unless_new)
        write(tmp_path / "out", content=b"second")
    assert get_data_file(tmp_path / "out").read_bytes() == b"first"
    write(tmp_path / "out", content=b"third")
    [recovered] = set(tmp_path.iterdir()) - {tmp_path / "out"}
    assert str(recovered) in str(error.value)
    assert get_data_file(recovered).read_bytes() == b"second"


def test_longest_file_name_is_written(tmp_path):
    path = tmp_path / ("病" * 83 + ".jsonl")
    write_file(path)
    assert path.read_bytes() == b"first"
