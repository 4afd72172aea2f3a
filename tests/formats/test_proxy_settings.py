"""Tests of which proxy the environment gives for a URL. They open no connection."""

import pytest

from landscaper.formats.hosts import proxy_for

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("environment", "url", "proxy"),
    [
        ({"HTTPS_PROXY": PROXY}, "https://a.test", PROXY),
        ({"HTTPS_PROXY": PROXY}, "http://a.test", None),
        ({"HTTP_PROXY": PROXY}, "https://a.test", None),
        ({"HTTP_PROXY": PROXY, "http_proxy": "http://other.test"}, "http://a.test", PROXY),
        ({"HTTP_PROXY": "", "http_proxy": "proxy.test:3128"}, "http://a.test", PROXY),
        ({"ALL_PROXY": PROXY}, "https://a.test", None),
        ({"HTTPS_PROXY": PROXY}, "ssh://a.test", None),
        *(
            ({"HTTPS_PROXY": PROXY}, f"https://{host}:1", None)
            for host in ("localhost", "127.9.0.1", "[::1]")
        ),
    ],
)
def test_each_scheme_has_its_own_variable_and_loopback_has_none(environment, url, proxy):
    assert proxy_for(url, environment) == proxy


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("*", "a.test 192.0.2.1", ""),
        ("A.test", "a.test b.A.test a.test:8443", "ba.test a.test.other"),
        (".a.test", "b.a.test", "a.test"),
        ("*.a.test", "c.b.a.test", "a.test"),
        ("*a.test", "", "a.test ba.test"),
        ("a.test:443", "a.test b.a.test:443", "a.test:8443"),
        ("192.0.2.9/24", "192.0.2.1:6443", "198.51.100.1 a.test [2001:db8::1]"),
        ("192.0.2.1:6443", "192.0.2.1:6443", "192.0.2.1"),
        ("2.1", "", "192.0.2.1"),
        ("2001:db8::/32", "[2001:db8::1]", "192.0.2.1"),
        ("2001:db8:0::1", "[2001:db8::1]:1", "[2001:db8::2]"),
        ("[2001:db8::1]:443", "[2001:db8::1]", "[2001:db8::1]:1"),
        ("bücher.test", "xn--bcher-kva.test a.bücher.test", "bucher.test"),
        ("https://a.test, :443", "", "a.test"),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(entry, direct, proxied):
    environment = {"HTTPS_PROXY": PROXY, "no_proxy": f"unrelated.test,, {entry} "}
    found = {host: proxy_for(f"https://{host}/path", environment) for host in f"{direct} {proxied}".split()}
    assert found == dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), PROXY)
