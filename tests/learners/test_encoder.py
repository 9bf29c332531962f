import io
import json
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner

import learners
from learners import MPART, ActiveLearner, Op
from learners.encoder import open_encoder
from pipeline.cli import main

torch = pytest.importorskip("torch", reason="the torch extra is not installed")

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(4, size=1200)
X = (RANDOM.normal(size=(4, 80))[Y] + RANDOM.normal(size=(1200, 80))).astype(np.float32)
X *= 10.0 ** RANDOM.integers(-2, 3, size=80)
X[RANDOM.random(X.shape) < 0.01] = np.nan


def fit(*arguments):
    return CliRunner().invoke(main, ["fit-encoder", *map(str, arguments)])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoder") / "rows.npz"
    np.savez(path, X=X, y=Y)
    return path


@pytest.fixture(scope="module")
def fitted(table):
    out = table.with_name("fitted")
    result = fit(table, "--target", "y", "--out", out, "--rows", 600, "--steps", 150, "--json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout).items() >= {"rows": 600, "features": 80}.items()
    return out


@pytest.fixture(scope="module")
def exported(table):
    torch.manual_seed(0)
    module, out = (
        torch.nn.Sequential(torch.nn.Linear(80, 6), torch.nn.Tanh()),
        table.with_name("own.pt2"),
    )
    torch.export.save(torch.export.export(module, (torch.zeros(1, 80),)), out)
    expected = module(torch.from_numpy(np.nan_to_num(X[:9]))).detach()
    np.testing.assert_allclose(open_encoder(out)(X[:9]), expected, atol=1e-4)
    return out


def test_one_label_a_class_is_enough(fitted):
    firsts = np.unique(Y, return_index=True)[1]
    assert MPART(encoder=fitted).partial_fit(X).teach(X[firsts], Y[firsts]).score(X, Y) > 0.95


@pytest.mark.parametrize("which", ["fitted", "exported"])
def test_a_row_is_encoded_alike_in_any_batch(which, request):
    encoder = open_encoder(request.getfixturevalue(which))
    np.testing.assert_array_equal(encoder(X[:300]), [encoder(row[None])[0] for row in X[:300]])


def test_only_images_are_taken_for_images():
    from learners.encoder.images import are_images, edge_histograms

    torch.manual_seed(0)
    blur = torch.nn.functional
    images = blur.avg_pool2d(torch.randn(200, 20, 20), 5, stride=1).flatten(1)
    spectra = blur.avg_pool1d(torch.randn(200, 355), 100, stride=1)
    assert are_images(images)
    assert edge_histograms(images).shape == (200, 8 * 7 * 7)
    assert not any(map(are_images, [spectra, images[:, torch.randperm(256)], images[:, 1:]]))


def test_wild_values_encode_to_finite_ones(fitted):
    wild = np.repeat(np.float32([[np.nan], [np.inf], [-3e38]]), 80, axis=1)
    assert np.isfinite(open_encoder(fitted)(wild)).all()


def test_a_checkpoint_insists_on_its_encoder(make, fitted, exported, tmp_path):
    active = ActiveLearner(make(encoder=fitted))
    active.step(X[:9], [Op.EVENT] * 8 + [Op.LABEL], ["a"], range(9))
    assert active.model.n_features_in_ == 80
    moved = tmp_path / "moved"
    moved.write_bytes(fitted.read_bytes())
    assert ActiveLearner.from_bytes(active.to_bytes(), moved).events == 8
    for other in (None, exported):
        with pytest.raises(ValueError, match="was trained with encoder"):
            ActiveLearner.from_bytes(active.to_bytes(), other)
    active.model.save(tmp_path / "model")
    assert learners.load(tmp_path / "model").predict(X[:1]) == ["a"]


def test_the_wrong_width_or_file_is_named(fitted, table, tmp_path):
    with pytest.raises(ValueError, match="3 features, but the encoder takes 80"):
        MPART(encoder=fitted).partial_fit(X[:, :3])
    with pytest.raises(ValueError, match="not a file from"):
        MPART(encoder=table)
    MPART().save(tmp_path / "model")
    with pytest.raises(ValueError, match="a model, not an encoder"):
        MPART(encoder=tmp_path / "model")


def test_an_archive_that_needs_unpickling_is_refused(exported, tmp_path):
    changed = io.BytesIO()
    with zipfile.ZipFile(exported) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            content = source.read(name).replace(b'"use_pickle": false', b'"use_pickle": true')
            target.writestr(name, content)
    (tmp_path / "pickled.pt2").write_bytes(changed.getvalue())
    with pytest.raises(ValueError, match="is not loaded"):
        MPART(encoder=tmp_path / "pickled.pt2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "abacus"], "device 'abacus' cannot be used"),
        (["--rows", 20], "at least 100 rows"),
        (["--dimensions", 0], "dimensions is 0"),
        (["--target", "class"], "no column is named 'class'"),
        (["--out", "absent/encoder"], "no folder absent"),
    ],
)
def test_the_command_names_what_is_wrong(table, tmp_path, arguments, message):
    result = fit(table, "--out", tmp_path / "encoder", *arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "encoder").exists()
