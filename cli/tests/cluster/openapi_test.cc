// Checks that openapi.yaml matches the C++ routes and records, down to each key, and that the
// servers really have those routes.

#include <regex>
#include <set>

#include <fmt/format.h>

#include "cli/testing/cluster_fixture.h"
#include "cluster/gateway/gateway.h"
#include "sdk/trainer.h"

namespace dsec::cli {
namespace {

const Json& OpenApiDocument() {
  static const Json kDocument =
      ParseJson(HostShell("/usr/bin/python3 -c 'import json, sys, yaml; "
                          "json.dump(yaml.safe_load(sys.stdin), sys.stdout)' < sdk/openapi.yaml",
                          DSEC_SOURCE_FOLDER));
  return kDocument;
}

// "method path" of each operation, by its tag; that of the node's is empty.
std::map<std::string, std::set<std::string>> DescribedRoutes() {
  const Json& document = OpenApiDocument();
  std::map<std::string, std::set<std::string>> routes;
  for (const auto& [path, methods] : document["paths"].items()) {
    for (const auto& [method, operation] : methods.items()) {
      if (method == "parameters" || method == "servers") continue;
      routes[operation.contains("tags") ? operation["tags"][0] : ""].insert(
          fmt::format("{} {}", method, path));
    }
  }
  const Json flat = document.flatten();
  for (const auto& [where, value] : flat.items()) {
    if (!where.ends_with("/$ref")) continue;
    EXPECT_TRUE(document.contains(Json::json_pointer(value.get<std::string>().substr(1)))) << where;
  }
  return routes;
}

std::set<std::string> RoutesDeclaredIn(const std::string& header) {
  const std::string text = ReadFile(Path(DSEC_SOURCE_FOLDER) / header);
  const std::regex route(R"re(\{\s*"([A-Z]+)",\s*"(/[^"]*)")re");
  std::set<std::string> routes;
  for (std::sregex_iterator each(text.begin(), text.end(), route), end; each != end; ++each) {
    routes.insert(Lower(each->str(1)) + " " + each->str(2));
  }
  return routes;
}

// Follows references, and picks the alternative that is not null.
Json ResolvedSchema(const Json& schema) {
  if (schema.contains("anyOf")) return ResolvedSchema(schema["anyOf"][0]);
  if (!schema.contains("$ref")) return schema;
  const std::string reference = schema["$ref"];
  return ResolvedSchema(OpenApiDocument().at(Json::json_pointer(reference.substr(1))));
}

// Maps each place in a body, such as "runtime.env{}", to its type. An enum's values are places too.
using BodyShape = std::map<std::string, std::string>;

void AddDescribedShape(const Json& given, const std::string& place, BodyShape& shape) {
  const Json schema = ResolvedSchema(given);
  const Json type = schema.value("type", Json(schema.contains("const") ? "string" : "any"));
  shape[place] = type.is_array() ? type[0] : type;
  if (schema.contains("items")) AddDescribedShape(schema["items"], place + "[]", shape);
  if (schema.contains("additionalProperties")) {
    AddDescribedShape(schema["additionalProperties"], place + "{}", shape);
  }
  const Json properties = schema.value("properties", Json::object());
  for (const auto& [key, property] : properties.items()) {
    AddDescribedShape(property, fmt::format("{}.{}", place, key), shape);
  }
  for (const Json& key : schema.value("required", Json::array())) {
    EXPECT_TRUE(properties.contains(key.get<std::string>())) << place << " requires " << key;
  }
  for (const Json& value : schema.value("enum", Json::array())) {
    if (!value.is_null()) shape[place + "=" + value.get<std::string>()] = "value";
  }
}

template <class T>
void AddDeclaredShape(const std::string& place, BodyShape& shape) {
  shape[place] = "string";
  if constexpr (kIsA<T, std::optional>) {
    AddDeclaredShape<typename T::value_type>(place, shape);
  } else if constexpr (kIsA<T, Base64Field>) {
    AddDeclaredShape<std::remove_cvref_t<decltype(T::bytes)>>(place, shape);
  } else if constexpr (kIsA<T, std::vector>) {
    shape[place] = "array";
    AddDeclaredShape<typename T::value_type>(place + "[]", shape);
  } else if constexpr (kIsA<T, std::map>) {
    shape[place] = "object";
    AddDeclaredShape<typename T::mapped_type>(place + "{}", shape);
  } else if constexpr (Record<T>) {
    shape[place] = "object";
    T record{};
    T::Fields(record, [&](std::string_view key, const auto& field) {
      AddDeclaredShape<std::remove_cvref_t<decltype(field)>>(fmt::format("{}.{}", place, key),
                                                             shape);
    });
  } else if constexpr (NamedEnum<T>) {
    // Clients must expect new backends, so openapi.yaml does not list them.
    if (std::is_same_v<T, BackendKind>) return;
    for (const auto name : AllNames<T>()) shape[fmt::format("{}={}", place, name)] = "value";
  } else if constexpr (std::is_same_v<T, bool>) {
    shape[place] = "boolean";
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, Bytes>) {
    shape[place] = "integer";
  } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, Duration>) {
    shape[place] = "number";
  } else if constexpr (std::is_same_v<T, RawJson>) {
    shape[place] = "any";
  }
}

// `body` is a request body or a response of openapi.yaml.
void ExpectShape(const Json& body, const BodyShape& declared) {
  BodyShape described;
  AddDescribedShape(body.at("content").at("application/json").at("schema"), "", described);
  BodyShape only_declared;
  std::ranges::set_difference(declared, described,
                              std::inserter(only_declared, only_declared.end()));
  EXPECT_THAT(only_declared, testing::IsEmpty());
  // openapi.yaml may list the values of what is a plain string in C++.
  const auto is_enum = [&](const std::string& place) {
    const auto next = declared.lower_bound(place + "=");
    return next != declared.end() && next->first.starts_with(place + "=");
  };
  for (const auto& [place, type] : described) {
    if (type == "value" && !is_enum(place.substr(0, place.find('=')))) continue;
    EXPECT_TRUE(declared.contains(place)) << "only openapi.yaml has " << place;
  }
}

template <class T>
void ExpectShapeOf(const Json& body) {
  BodyShape declared;
  AddDeclaredShape<T>("", declared);
  ExpectShape(body, declared);
}

TEST(OpenApiTest, EachBodyHasExactlyTheKeysTypesAndValuesOfItsRecord) {
  std::set<std::string> checked;
  const auto check = [&]<class Request, class Reply>(const api::Route<Request, Reply>& route) {
    const std::string name = fmt::format("{} {}", Lower(route.method), route.path);
    SCOPED_TRACE(name);
    checked.insert(name);
    const Json& operation =
        OpenApiDocument().at("paths").at(std::string(route.path)).at(Lower(route.method));
    EXPECT_EQ(operation.contains("requestBody"), (!std::is_same_v<Request, Nothing>));
    if (operation.contains("requestBody")) ExpectShapeOf<Request>(operation["requestBody"]);
    if (!std::is_same_v<Reply, api::RawBody>)
      ExpectShapeOf<Reply>(operation.at("responses").at("200"));
    EXPECT_EQ(dsec::Contains(Dump(operation), "parameters/Operation"),
              route.effect == api::Idempotency::kOnce);
  };
  api::ForEachNodeRoute(check);
  api::ForEachGatewayRoute(check);
  api::ForEachTrainerRoute(check);
  ExpectShapeOf<api::Failure>(OpenApiDocument()["components"]["responses"]["Failure"]);

  std::set<std::string> described;
  for (auto& [tag, routes] : DescribedRoutes()) described.merge(routes);
  EXPECT_EQ(checked, described) << "a ForEach...Route function must list every route";
}

TEST(OpenApiTest, ItHasExactlyTheDeclaredRoutes) {
  auto described = DescribedRoutes();
  EXPECT_EQ(described[""], RoutesDeclaredIn("sdk/api/routes.h"));
  EXPECT_EQ(described["trainer"], RoutesDeclaredIn("sdk/trainer.h"));
  EXPECT_EQ(described["gateway"], RoutesDeclaredIn("sdk/api/cluster.h"));
}

TEST(OpenApiTest, AGatewayHasAHandlerForEachRouteOfANodeAndEachOfItsOwn) {
  std::set<std::string> served;
  for (const cluster::Gateway::Handler& handler : cluster::Gateway::Handlers()) {
    EXPECT_TRUE(served.insert(fmt::format("{} {}", Lower(handler.route.method), handler.route.path))
                    .second);
  }
  std::set<std::string> declared;
  for (const char* header :
       {"sdk/api/routes.h", "sdk/api/cluster.h", "cluster/protocol.h",
        "cluster/gateway/cluster_state_provider.h", "cluster/compat/run_code/protocol.h",
        "envspec/store/gateway_store_client.h"}) {
    declared.merge(RoutesDeclaredIn(header));
  }
  EXPECT_EQ(served, declared);
}

TEST_F(HomeTest, ANodeAnswersEachRouteThatOpenApiGivesIt) {
  const auto answer = [&](const std::string& route) {
    std::string method = route.substr(0, route.find(' '));
    std::ranges::transform(method, method.begin(), [](char letter) { return letter - 'a' + 'A'; });
    return client()
        .transport()
        .Exchange({method, Replace(route.substr(method.size() + 1), "{id}", "0")})
        .body;
  };
  EXPECT_THAT(answer("get /v1/none"), testing::HasSubstr("no route"));
  auto described = DescribedRoutes();
  for (const std::string& route : described[""]) {
    EXPECT_THAT(answer(route), testing::Not(testing::HasSubstr("no route")));
  }
}

TEST_F(ClusterTest, AGatewayAnswersEachRouteThatItHasAHandlerFor) {
  StartGateway();
  for (const cluster::Gateway::Handler& handler : cluster::Gateway::Handlers()) {
    const HttpRequest request{std::string(handler.route.method),
                              Replace(handler.route.path, "{id}", "0")};
    if (request.target == cluster::run_code::kRoute.path) continue;  // It would wait for a node.
    EXPECT_THAT(AdminClient().transport().Exchange(request).body,
                testing::Not(testing::HasSubstr("no route")));
  }
}

}  // namespace
}  // namespace dsec::cli
