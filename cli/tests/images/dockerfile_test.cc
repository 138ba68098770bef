// Tests building images from Dockerfiles, including a comparison with buildah.

#include <fmt/format.h>

#include "cli/testing/job_fixture.h"
#include "cli/testing/oci_layout.h"
#include "cli/testing/web_server.h"

namespace dsec::cli {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;

class DockerfileTest : public JobTest {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    if (IsSkipped()) return;
    WriteOciLayout(home().folder().path() / "small", {FixtureTar()});
    WriteFile(home().home().root / "config.toml", "[mirrors]\nsmall = 'oci:../small'");
  }

  DsecResult Build(const std::string& dockerfile, const std::string& keys = "") {
    home().folder().Write("env.toml", "name = 'e'\n[base]\ndockerfile = 'context'\n" + keys);
    home().folder().Write("context/Dockerfile", dockerfile);
    return home().Run({"build", "env.toml", "--json"});
  }

  std::string Shell(const std::string& script, const std::string& image = "e") {
    const DsecResult outcome = home().Run({"shell", image, "--", "sh", "-c", script});
    return outcome.out + outcome.err;
  }
};

constexpr const char* kManyInstructions = R"(# A comment
ARG BASE=small
FROM ${BASE} AS builder
ARG GIVEN=default
ARG UNSET
WORKDIR /made
RUN echo "$GIVEN [${UNSET:-none}]" > product && \
    # A comment within
    ln product hard && ln -s product soft && chmod 4750 product

FROM small
LABEL purpose="a test"
ENV A=1 B="two words" C=it\'s
ENV LEGACY some value
ENV A=2 D=${A}${MISSING:+x}${B:+y}
EXPOSE 80
WORKDIR /out
WORKDIR deeper
COPY --from=builder /made /out/made
COPY --from=0 /made/product renamed
COPY a.txt sub ./
COPY *.txt /out/texts/
COPY ["with space.txt", "/out"]
COPY --chown=daemon:mail a.txt /out/new/owned
COPY --chown=daemon:mail --chmod=640 a.txt /out/new/private
COPY . /out/all
COPY tools /bin
ADD archive.tar.gz /out/unpacked
COPY archive.tar.gz /out/
SHELL ["/bin/bash", "-c"]
RUN echo {1..3} > braces; rm /out/all/a.txt; mkdir -m 777 /out/open
RUN ["/bin/sh", "-c", "echo $A > exec-form"]
USER daemon
RUN id -u > /out/open/user
CMD ["true"]
)";

TEST_F(DockerfileTest, TheResultIsWhatBuildahMakes) {
  if (!Succeeds([] { FindProgram("buildah", "buildah"); })) GTEST_SKIP() << "there is no buildah";
  const TestFolder& folder = home().folder();
  for (const char* file : {"a.txt", "b.txt", "with space.txt", "sub/inner/c", "tools/tool",
                           "logs/x.log", "logs/keep.log", "secret/key"}) {
    folder.Write(Path("context") / file, file);
  }
  folder.Write("context/.dockerignore", "# none of these\n**/*.log\n!logs/keep.log\nsecret\n");
  HostShell("cd context; tar -czf archive.tar.gz sub; ln -s a.txt link", folder.path());
  ASSERT_EQ(Build(kManyInstructions, "args.GIVEN = 'from outside'").code, 0);
  HostShell(
      "export TMPDIR=$PWD; set -- buildah --root \"$PWD/root\" --runroot \"$PWD/run\" "
      "--storage-driver vfs; "
      "\"$@\" tag $(\"$@\" pull -q oci:small) small; "
      "unshare -n \"$@\" bud --ulimit nproc=4096:4096 --ulimit nofile=1024:1024 -q --pull-never "
      "--isolation chroot --format docker --build-arg "
      "'GIVEN=from outside' -t peer context; "
      "\"$@\" push -q peer oci:peer",
      folder.path());
  folder.Write("peer.toml", "name = 'peer'\nbase.image = 'oci:peer'");
  Dsec({"build", "peer.toml", "--json"});

  const std::string listing =
      R"(id -u; pwd; echo "$A|$B|$C|$D|$LEGACY|$GIVEN"; ls -d /bin/ /bin/tool /made
      find /out -printf '%p %y %m %U:%G %l\n' | sort; find /out -type f -readable -exec sha256sum {} + | sort)";
  EXPECT_THAT(Shell(listing), HasSubstr("/out/all/logs/keep.log"));
  EXPECT_EQ(Shell(listing), Shell(listing, "peer"));
}

TEST_F(DockerfileTest, HeredocsDownloadsAndCachesWorkHoweverTheFileWasSaved) {
  const WebServer server([](const HttpRequest&) { return HttpResponse{.body = "fetched\n"}; });
  const Path config = home().home().root / "config.toml";
  WriteFile(config, fmt::format("build.allow = ['{}']\n{}", server.address(), ReadFile(config)));
  const std::string text = fmt::format(R"(FROM small
ARG WHO=world
COPY <<EOF <<-'RAW' /out/
hello "$WHO"
EOF
	hello $WHO
	RAW
RUN <<EOF
# A line of the script.
echo $((1 << 2)) > /out/plain
EOF
RUN <<EOF
#!/bin/bash
echo {{a,b}} > /out/script
EOF
RUN cat <<A > /out/a && cat <<B > /out/b
first
A
second
B
ADD http://{}/file.txt /out/
RUN --mount=type=cache,target=/out/cache mkdir -p /out/cache; touch /out/cache/x
)",
                                       server.address());
  const DsecResult clean = Build(text);
  ASSERT_EQ(clean.code, 0) << clean.err;
  EXPECT_EQ(Shell("cat /out/*"), "hello \"world\"\nhello $WHO\nfirst\nsecond\nfetched\n4\na b\n");
  EXPECT_EQ(ParseJson(Build("\xEF\xBB\xBF" + Replace(text, "\n", "\r\n")).out)["digest"],
            ParseJson(clean.out)["digest"]);
}

TEST_F(DockerfileTest, LikeFilesOfAStageAreToldApart) {
  for (const std::string name : {"a", "b"}) {
    Build(
        "FROM small AS s\nRUN echo a > a; echo b > b; touch -d @1 a b\nFROM small\nCOPY --from=s " +
        name + " /out");
    EXPECT_EQ(Shell("cat /out"), name + "\n");
  }
}

TEST_F(DockerfileTest, CommonSpellingsMeanWhatTheyDoElsewhere) {
  HostShell("mkdir -p context/tmp; cd context; touch tmp/seed file; tar -cf x.tar tmp/seed",
            home().folder().path());
  const DsecResult outcome = Build(R"(FROM small
ARG N=2
ADD x.tar /
COPY tmp file /new
RUN cat > /spaced << 'EOF' && echo $((1 << N)) >> /spaced
$kept
EOF
)");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(Shell("stat -c %a /tmp; ls /new; cat /spaced"), "1777\nfile\nseed\n$kept\n4\n");
}

TEST_F(DockerfileTest, AnArgumentThatNothingDeclaresIsRefused) {
  const std::string text = "ARG BASE\nFROM small AS unused\nARG A VERSION=1\nFROM $BASE";
  EXPECT_EQ(Build(text, "args = { BASE = 'small', VERSION = '2' }").code, 0);
  EXPECT_THAT(Build(text, "args = { BASE = 'small', VERSOIN = '2' }"),
              FieldsAre(2, "",
                        "error: env.toml:4: unknown key 'base.args.VERSOIN'\n"
                        "hint: did you mean 'VERSION'?\n"));
  EXPECT_THAT(Build("FROM small", "args.A = '1'").err, HasSubstr("context/Dockerfile has no ARG"));
}

TEST_F(DockerfileTest, AnIgnoreFileMayBeALinkButNotOutOfTheContext) {
  HostShell(
      "mkdir context; cd context; echo a > .gitignore; touch a b; ln -s .gitignore .dockerignore",
      home().folder().path());
  Build("FROM small\nCOPY . /out");
  EXPECT_EQ(Shell("ls /out"), "Dockerfile\nb\n");
  HostShell("ln -sf ../env.toml context/.dockerignore", home().folder().path());
  EXPECT_THAT(Build("FROM small\nCOPY . /out").err, HasSubstr("within its folder"));
}

TEST_F(DockerfileTest, AWildcardTakesALetterOfAnyScript) {
  for (const char* file : {"я.log", "яя.log", "яяя.log"})
    home().folder().Write(Path("context") / file, "");
  home().folder().Write("context/.dockerignore", "?.log\n");
  Build("FROM small\nCOPY ?.log ??.log /out/\nARG A=日本語\nENV B=${A#?}-${A%?}");
  EXPECT_EQ(Shell("ls /out; echo $B"), "яя.log\n本語-日本\n");
}

TEST_F(DockerfileTest, PatternsCutValuesAsInDocker) {
  Build(R"(FROM small
      ARG A=a.b.c B=[x]y*
      ENV ENDS="${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#b}" PLAIN="${B#[x]} ${B%\*} ${A#[a]}")");
  EXPECT_EQ(Shell("echo \"$ENDS|$PLAIN\""), "b.c c a.b a a.b.c|y* [x]y a.b.c\n");
}

TEST_F(DockerfileTest, OnlyTheStepsAfterAChangeAreBuiltAgain) {
  const auto cached_after_writing = [&](const std::string& content) {
    home().folder().Write("context/file", content);
    std::vector<bool> cached;
    const Json built = ParseJson(
        Build(
            "FROM small AS unused\nRUN false\nFROM small\nRUN touch a\nCOPY file .\nRUN cp file b")
            .out);
    for (const Json& layer : built["layers"]) cached.push_back(layer["cached"]);
    return cached;
  };
  EXPECT_THAT(cached_after_writing("1"), testing::Each(false));
  EXPECT_THAT(cached_after_writing("1"), testing::Each(true));
  EXPECT_THAT(cached_after_writing("2"), testing::ElementsAre(true, true, false, false));
  EXPECT_EQ(Shell("cat /b"), "2");
}

TEST_F(DockerfileTest, AnythingElseIsRefusedWithItsLine) {
  home().folder().Write("outside", "secret");
  HostShell("mkdir context; ln -s ../outside context/link; touch context/a context/b",
            home().folder().path());
  for (const char* line :
       {"ONBUILD FROM a", "FORM x", "RUN --security=insecure true",
        "RUN --mount=type=secret,id=a,required true", "COPY --parent a b", "COPY absent /",
        "COPY ../outside /", "COPY link /", "COPY --chown=nobody2 a /", "ENV A=${B^^}",
        "ENV A=\"open", "SHELL bash", "RUN <<EOF", "RUN exit 3", "ADD git@example.test:a.git /",
        "COPY --from=oci:/ a /"}) {
    EXPECT_THAT(Build(fmt::format("FROM small\n\n{}\n", line)),
                FieldsAre(2, "", HasSubstr("error: context/Dockerfile:3: ")))
        << line;
  }
}

}  // namespace
}  // namespace dsec::cli
