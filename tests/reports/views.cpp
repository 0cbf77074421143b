// The XML in xmllint, and the page in Chromium.

#include <fmt/format.h>

#include "tests/reports/support.hpp"

namespace {

const std::string markup = "</script><img src=x onerror=alert(1)><!--<script>]]>&amp;\"'";

void need(Scratch& s, const std::string& tool) {
  if (s.run("command -v " + tool) == 0) return;
  if (std::getenv("CI") != nullptr) FAIL(tool + " is not installed");
  SKIP(tool + " is not installed");
}

std::string xpath(Scratch& s, const std::string& expression) {
  REQUIRE(s.run("xmllint --nonet --xpath 'string(" + expression + ")' r.xml") == 0);
  return s.output.substr(0, s.output.find_last_not_of('\n') + 1);
}

/// What probe.js sees of r.html.
Json probe(Scratch& s) {
  std::string page = s.read("r.html");
  page.insert(page.find("</head>"), "<script>" + s.read(HERE "/probe.js") + "</script>");
  s.write("probed.html", page);
  // Its sandbox does not start as root. It needs no network, and is given none.
  REQUIRE(
      s.run("timeout 120 chromium --headless --no-sandbox --disable-gpu --user-data-dir=profile "
            "--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' "
            "--dump-dom \"file://$PWD/probed.html\" > dom") == 0);
  const std::string dom = s.read("dom");
  const std::size_t start = dom.find('{');
  const Json seen = Json::parse(dom.substr(start, dom.rfind('}') + 1 - start));
  CHECK(seen["errors"] == Json::array());
  CHECK(seen["intruders"] == 0);
  CHECK(seen["requests"] == 0);
  return seen;
}

/// Runs a graph whose file and input have the worst of names, on a backend that fails it.
void run_with_bad_names(Scratch& s, const std::string& options) {
  const std::string name = markup + "\x01\x1b\xef\xbf\xbf";
  const Json graph{
      {"format", 1},
      {"inputs", {{{"name", name}, {"shape", {4, 19}}}, {{"name", "y"}, {"shape", {4, 19}}}}},
      {"nodes", {{{"op", "add"}, {"inputs", {name, "y"}}, {"outputs", "z"}}}},
      {"outputs", "z"}};
  s.write("<img src=x onerror=alert(1)>\x02\xff&.json", graph.dump());
  REQUIRE(s.run(with_fault("tail") + " check ./*img*.json --filter '*/normal/dense' " + options) ==
          1);
}

}  // namespace

TEST_CASE("the XML has every result, under its status", "[junit]") {
  Scratch s;
  need(s, "xmllint");
  REQUIRE(s.run("runner merge " + first_format + " --junit r.xml") == 1);
  CHECK(xpath(s, "count(//testcase)") == "16");
  CHECK(xpath(s, "/testsuites/@tests") == "16");
  CHECK(xpath(s, R"(//testsuite[@name="onednn"]/@failures)") == "3");
  CHECK(xpath(s, "sum(//testsuite/@skipped)") == "3");
  CHECK_THAT(xpath(s, R"(//testcase[@classname="onednn.log"]/failure)"),
             ContainsSubstring("The worst, at [498]:\n  input"));

  s.write("a.json", report_of({result("a", "crash"), result("b", "timeout"), result("c", "pass"),
                               result("d", "known"), result("e", "inconclusive")}));
  REQUIRE(s.run("runner merge a.json --junit r.xml") == 1);
  CHECK(xpath(s, "count(//error)") == "2");
  CHECK(xpath(s, "/testsuites/@errors") == "2");
  CHECK(xpath(s, "count(//testcase[not(*)])") == "1");
}

TEST_CASE("the XML of a run that did not end well is not green", "[junit]") {
  Scratch s;
  need(s, "xmllint");
  s.write("a.json", report_of({result("a", "pass")}, {{"interrupted", true}}));
  REQUIRE(s.run("runner merge a.json --junit r.xml") == 2);
  CHECK_THAT(xpath(s, "//error/@message"), ContainsSubstring("interrupted"));
  REQUIRE(s.run(with_fault("decline") + " --reference cpu --filter 'neg/*' --junit r.xml") == 3);
  CHECK(xpath(s, "//error/@message") == "Nothing was judged.");
}

TEST_CASE("names stay text in the XML", "[junit]") {
  Scratch s;
  need(s, "xmllint");
  run_with_bad_names(s, "--junit r.xml");
  CHECK_THAT(xpath(s, "//failure"), ContainsSubstring(markup + R"(\x01\x1b\uffff)"));
  CHECK(xpath(s, "count(//img)") == "0");
}

TEST_CASE("the page of an old report can be filtered, also by keyboard", "[page]") {
  Scratch s;
  need(s, "chromium");
  REQUIRE(s.run("runner merge " + first_format + " --html r.html") == 1);
  const Json seen = probe(s);
  CHECK(seen["verdict"] == "✖ 3 failures in 2 groups");
  CHECK(seen["counts"] == Json{"✖ 3 fail", "✓ 10 pass", "– 3 skip"});
  CHECK(seen["ops"] == Json{"log", "relu"});
  CHECK(seen["failed"] == Json{"✖ 3 fail"});
  CHECK(seen["searched"] == Json{"✓ 1 pass"});
  CHECK(seen["cell"] == Json{"✖ 1 fail"});
  CHECK(seen["address"] == "#name=log&backend=onednn");
}

TEST_CASE("the page shows a failure's message, graph and tail, with names as text", "[page]") {
  Scratch s;
  need(s, "chromium");
  run_with_bad_names(s, "--html r.html");
  const Json seen = probe(s);
  CHECK_THAT(seen["message"], ContainsSubstring(markup + R"(\x01\x1b)"));
  CHECK_THAT(seen["boxes"][0], ContainsSubstring("</script><img"));
  CHECK_THAT(seen["boxes"][2], ContainsSubstring("add("));
  CHECK(seen["readouts"][0] ==
        "12 of 76 cells beyond the bound, within rows 0 to 3, columns 16 to 18.");
}

TEST_CASE("the page says what was left unjudged", "[page]") {
  Scratch s;
  need(s, "chromium");
  s.write("a.json",
          report_of({result("a/1", "partial")}, {{"named", {{{"backends", {"b", "c"}}}}}}));
  REQUIRE(s.run("runner merge a.json --html r.html") == 3);
  const Json seen = probe(s);
  CHECK(seen["verdict"] == "? Not all that was named was judged");
  CHECK(seen["counts"] == Json{"◐ 1 partial"});
  CHECK(seen["notices"] == Json{"Nothing was judged on c."});
}

TEST_CASE("the page charts a sweep, and marks where it failed", "[page]") {
  Scratch s;
  need(s, "chromium");
  REQUIRE(s.run(with_fault("one") + " sweep neg --range 0x3f7fff00:0x3f80ffff --html r.html") == 1);
  const Json seen = probe(s);
  CHECK_THAT(seen["readouts"][0], ContainsSubstring("in the binade of 1, patterns 0x3f800000") &&
                                      ContainsSubstring("with inputs beyond the contract"));
  // Bars within the contract and beyond it, on blemish and then on cpu.
  CHECK(seen["bars"] == Json{true, true, true, false});
}

TEST_CASE("the page stays small with 100,000 results", "[page]") {
  Scratch s;
  need(s, "chromium");
  std::string text = R"({"format": 1, "interrupted": true, "results": [)";
  for (int i = 0; i < 100'000; ++i) {
    text += fmt::format(R"({}{{"id": "op{}/f32/{}", "backend": "b{}", "status": "{}"}})",
                        i == 0 ? "" : ",\n", i / 1000, i / 4, i % 4, i % 10 == 0 ? "fail" : "pass");
  }
  s.write("a.json", text + "]}");
  REQUIRE(s.run("runner merge a.json --html r.html") == 2);
  const Json seen = probe(s);
  CHECK(seen["counts"] == Json{"✖ 10,000 fail", "✓ 90,000 pass"});
  CHECK(seen["notices"] == Json{"a.json was interrupted."});
  CHECK(seen["elements"] < 5000);
  CHECK(s.read("r.html").size() < 5'000'000);
}
