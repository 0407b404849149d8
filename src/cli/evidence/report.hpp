#pragma once

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/table.hpp"

// What `compare` and `matrix` found, in the terms of a page and of JUnit XML. All its strings are plain text.
namespace nogpu::cli {

struct Report {
  struct Mark {
    std::string label;
    std::string text;
    Tone tone = Tone::Plain;
  };
  // Marks in rows and columns, with each one's label as its tooltip.
  struct Grid {
    std::vector<std::string> columns;
    std::vector<std::pair<std::string, std::vector<Mark>>> rows;
  };
  struct Plot {
    struct Bar : Mark {
      double value = 0;
    };
    std::string title;
    std::vector<Bar> bars;
  };
  struct Section {
    std::string title;
    std::string note;
    Table table;
    std::vector<Plot> plots;
  };
  struct Listing {
    std::string title;
    std::string text;
  };
  // Bad is a failure, and Muted a skip.
  struct Test : Mark {
    std::string output;
  };

  std::string title;
  std::vector<std::string> introduction;
  std::vector<Mark> verdicts;
  Grid grid;
  std::vector<Section> sections;
  std::vector<Listing> listings;
  std::vector<Test> tests;
};

void requireWritable(const ReportOptions& options);
// Prints the report or its JSON, and writes the files that were asked for.
void publish(const Report& report, const Json& json, const ReportOptions& options);

}  // namespace nogpu::cli
