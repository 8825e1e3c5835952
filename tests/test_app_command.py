"""Tests of `gcm app`."""

from unittest.mock import Mock

from streamlit.web import bootstrap

from gcm.cli import main


def test_app_command_stops_quietly_on_interrupt(monkeypatch, capsys):
    """After its shutdown, the server raises the signal again."""
    monkeypatch.setattr("streamlit.web.cli.check_credentials", Mock())
    monkeypatch.setattr("streamlit.config._main_script_path", None)
    monkeypatch.setattr(bootstrap, "load_config_options", Mock())
    monkeypatch.setattr(bootstrap, "run_asgi_app", Mock(side_effect=KeyboardInterrupt))
    main(["app", "--port", "8600"])
    assert bootstrap.load_config_options.call_args.kwargs["flag_options"]["server_port"] == 8600
    bootstrap.run_asgi_app.assert_called_once()
    assert capsys.readouterr().err == ""
