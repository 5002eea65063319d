import shlex

import numpy as np
import pytest
import yaml

from steadylift import InputError, Settings
from steadylift.domains import Number, parse_parameter
from steadylift.errors import Parameter
from steadylift.parameter_files import read_parameters
from steadylift.settings import PARAMETERS, format_parameter


@pytest.fixture
def parameter_path(tmp_path):
    return tmp_path / "parameters.yaml"


@pytest.fixture
def custom_settings():
    return Settings(value=1e-7, radii=[1.125], base_learner="forest")


def test_settings_parse_strings():
    parsed = Settings(
        value="2e2", fractions="[0.2, 0.1,0.2]", contract_as_feature="TRUE", seed="07"
    )
    assert parsed == Settings(value=200, fractions=(0.1, 0.2), contract_as_feature=True, seed=7)
    assert Settings(contract_as_feature="false").contract_as_feature is False


def test_settings_convert_scalar_to_tuple():
    assert Settings(fractions=0.5).fractions == (0.5,)


def test_settings_convert_numeric_labels_to_strings():
    settings = Settings(control=0, good=True, exclude="Visit", data=" My Trial.csv")
    assert settings.control == "0"
    assert settings.good == "True"
    assert settings.exclude == ("Visit",)
    assert format_parameter(settings.data) == "My Trial.csv"


def test_settings_round_trip_through_command_line(custom_settings):
    arguments = {}
    for name in PARAMETERS:
        formatted_value = format_parameter(getattr(custom_settings, name))
        arguments[name] = shlex.split(formatted_value)[0]
    assert Settings(**arguments) == custom_settings


def test_settings_round_trip_through_yaml(custom_settings, parameter_path):
    parameter_path.write_text(yaml.safe_dump(custom_settings.as_dict()))
    assert Settings(**read_parameters(parameter_path)) == custom_settings


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("value", 0, "above 0"),
        ("value", "nan", "above 0"),
        ("value", True, "a number"),
        ("cost", "1,5", "a number from 0"),
        ("n_seeds", 2.5, "whole number from 2 to 2,000"),
        ("fractions", [], "a list of 1 to 100"),
        ("fractions", "0,15", "above 0 and up to 1"),
        ("radii", [0], "not all 0"),
        ("signal_weights", [1, 2], "a list of 9"),
        ("base_learner", "svm", "one of logistic, forest, boosting"),
        ("contract_as_feature", "maybe", "true or false"),
        ("nseeds", 3, "Did you mean 'n_seeds'"),
    ],
)
def test_settings_reject_invalid_parameter(name, value, message):
    with pytest.raises(InputError, match=message):
        Settings(**{name: value})


def test_parse_parameter_error_spells_name_for_each_interface():
    with pytest.raises(InputError) as exception_info:
        parse_parameter("max_share", Number(0, 1), "2")
    error = exception_info.value
    requirement = "must be a number from 0 to 1, not '2'."
    assert str(error) == f"max_share {requirement}"
    assert error.format_message(Parameter.format_as_option) == f"--max-share {requirement}"


def test_from_notebook_ignores_containers_named_after_text_parameters():
    variables = {"cost": 3, "data": np.zeros((2, 2)), "learners": {"custom": 1}, "good": "yes"}
    assert Settings.from_notebook(variables) == Settings(cost=3, good="yes")


def test_list_departures_reports_only_stated_parameters():
    assert Settings(cost=10, seed=3, empty_arm="zero", workers=1).list_deviations() == ["cost"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_parameters_accepts_windows_encodings_and_line_endings(parameter_path, encoding):
    parameter_path.write_bytes("# café\r\n\r\nseed: 010\r\nradii: [1, 2]\r\n".encode(encoding))
    assert Settings(**read_parameters(parameter_path)) == Settings(seed=10, radii=[1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cost: 1\ncost: 2", "sets cost 2 times"),
        ("cost = 1", "name: value"),
        ("cost: [1", "not valid YAML"),
        ("study:\n  cost: 1", "line 2"),
    ],
)
def test_read_parameters_rejects_invalid_file(parameter_path, text, message):
    parameter_path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_parameters(parameter_path)
