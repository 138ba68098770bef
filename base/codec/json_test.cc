#include "base/codec/json.h"

#include <nlohmann/json.hpp>

#include "base/codec/wire.h"
#include "base/testing/scratch.h"

namespace dsec::inline base {
namespace {

struct Sample {
  std::string data;
  std::optional<Duration> wait;
  std::map<std::string, std::vector<int>> lists;
  Code code = Code::kBusy;

  bool operator==(const Sample&) const = default;

  static void Fields(auto& self, auto&& field) {
    field("data", Base64Field{self.data});
    field("wait", self.wait);
    field("lists", self.lists);
    field("code", self.code);
  }
};

TEST(CodecTest, ARecordSurvivesBothEncodings) {
  const Sample sample{.data = {"\0\xff", 2}, .wait = 1500ms, .lists = {{"a", {1, -2}}}};
  EXPECT_EQ(ToJson(sample), R"({"data":"AP8=","wait":1.5,"lists":{"a":[1,-2]},"code":"busy"})");
  EXPECT_EQ(FromJson<Sample>(ToJson(sample)), sample);
  EXPECT_EQ(Decode<Sample>(Encode(sample)), sample);
}

TEST(CodecTest, EveryCutOfABinaryRecordIsRefused) {
  const std::string whole = Encode(Sample{.data = "data", .lists = {{"a", {1}}}});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(Decode<Sample>(whole.substr(0, size)), Error);
  }
  EXPECT_THROW(Decode<std::vector<std::string>>(Encode(UINT64_MAX)), Error);
}

TEST(CodecTest, JsonErrorsNameTheKey) {
  const auto failure = [](const char* text) {
    return FailureOf([&] { FromJson<Sample>(text, UnknownKeyPolicy::kReject); });
  };
  EXPECT_EQ(failure(R"({"lists": {"a": ["x"]}})"),
            "invalid: lists: a: expected a whole number, found string | ");
  EXPECT_EQ(failure(R"({"wiat": 1})"), "invalid: wiat: unknown key | ");
  EXPECT_EQ(failure(R"({"code": "bussy"})"), "invalid: code: unknown value | did you mean 'busy'?");
  EXPECT_EQ(FromJson<Sample>(R"({"newer": 1})"), Sample());
}

TEST(CodecTest, ADocumentKeepsItsOrderAndTheLastOfARepeatedKey) {
  EXPECT_EQ(FromJson<RawJson>(R"({"b": [1, {"": [], "c": {}}, -2.5], "a": 1, "a": null})").text,
            R"({"b":[1,{"":[],"c":{}},-2.5],"a":null})");
  EXPECT_THAT(FailureOf([] { FromJson<RawJson>("{} x"); }), testing::HasSubstr("invalid JSON"));
}

TEST(CodecTest, AWideObjectKeepsTheLastOfARepeatedKeyToo) {
  std::string members;
  for (int i = 0; i < 50'000; ++i) members += ",\"" + std::to_string(i) + "\":0";
  EXPECT_TRUE(FromJson<RawJson>(R"({"a":1)" + members + R"(,"a":2})").text ==
              R"({"a":2)" + members + "}");
}

TEST(CodecTest, AnIntegerPast64BitsKeepsItsDigitsOrIsRefused) {
  const std::string text = R"({"é":[1,{"n":-123456789012345678901234567890},[]],"x":1.5})";
  EXPECT_EQ(FromJson<RawJson>(text).text, text);
  EXPECT_EQ(FromJson<double>("100000000000000000000"), 1e20);
  for (const char* number : {"18446744073709551615", "100000000000000000000"}) {
    EXPECT_EQ(FailureOf([&] { FromJson<int64_t>(number); }), "invalid: out of range | ");
  }
}

TEST(CodecTest, AShortBinaryRecordCannotFillMemoryWithEmptyItems) {
  const std::string item = Encode(Sample());
  const auto list_of = [&](size_t count) {
    std::string bytes = Encode(count);
    for (; count > 0; --count) bytes += item;
    return bytes;
  };
  EXPECT_EQ(Decode<std::vector<Sample>>(list_of(1000)).size(), 1000);
  EXPECT_THROW(Decode<std::vector<Sample>>(list_of(1'000'000)), Error);
}

TEST(CodecTest, DeepJsonIsRefusedButBracketsInStringsDoNotCount) {
  EXPECT_THAT(FailureOf([] { FromJson<RawJson>(std::string(1'000'000, '[')); }),
              testing::StartsWith("too_large"));
  EXPECT_EQ(FromJson<std::string>(R"("\")" + std::string(500, '[') + '"').size(), 501);
}

TEST(JsonTest, ItReadsAndWritesAsTheDocumentLibraryDoes) {
  const std::string long_text = std::string(5000, 'x') + R"(\n\u00e9é\"\/)" + "\x7f";
  for (const std::string& value : std::vector<std::string>{
           "0", "-0", "-0.0", "-12", "-9223372036854775808", "18446744073709551615", "0.1",
           "-2.2250738585072011e-308", "0.30000000000000004", "1.7976931348623157E+308", "1e-400",
           "123456789012345678901234567890.5", "true", R"("")", '"' + long_text + '"',
           '"' + std::string(64, 'x') + '"', R"({")" + long_text + R"(": [{}, [], null]})"}) {
    for (const std::string& text : {value, " [" + value + "]\r\n", "\uFEFF" + value}) {
      const Json expected = Json::parse(text);
      EXPECT_EQ(Dump(ParseJson(text)), expected.dump());
      EXPECT_EQ(DumpAsAscii(ParseJson(text)), expected.dump(-1, ' ', true));
    }
  }
  for (const char* text :
       {"", "01", "1.", "-", "1e400", "[1,]", "NaN", "\"\xff\"", "\"\n\"", "1 1"}) {
    EXPECT_THAT(FailureOf([&] { ParseJson(text); }), testing::HasSubstr("invalid JSON")) << text;
  }
}

TEST(JsonTest, HalfASurrogatePairBecomesTheReplacementCharacter) {
  EXPECT_EQ(FromJson<std::string>(R"("\ud83d \uDE00 \ud83d\ud83d\ude00 \\ud83d")"),
            "\uFFFD \uFFFD \uFFFD\U0001F600 \\ud83d");
  EXPECT_THROW(FromJson<std::string>(R"("\ud8)"), Error);
}

}  // namespace
}  // namespace dsec::inline base
