package query

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source/omission"
)

const listForm = "a list has a calc id, a rel_path or a path on each line, or a header with a calc_id column"

// A listReview says which items of one list name a calculation.
type listReview struct {
	file                            string
	known                           int
	unknown, inOtherTier, misplaced someItems
}

// maxNamed is how many items of a list a message names.
const maxNamed = 20

// someItems counts items, and keeps the first maxNamed of them for a message.
type someItems struct {
	first []idItem
	count int
}

func (s *someItems) add(item idItem) {
	s.count++
	if s.count <= maxNamed {
		s.first = append(s.first, item)
	}
}

func (s someItems) String() string {
	var named []string
	for _, item := range s.first {
		named = append(named, fmt.Sprintf("%.200q (line %d)", item.spellings[0], item.line))
	}
	if s.count > len(named) {
		named = append(named, fmt.Sprintf("and %d more", s.count-len(named)))
	}
	return strings.Join(named, ", ")
}

// outcome returns an error if the list is empty, or has items that are unknown,
// misplaced or only in another tier, unless the log allows leaving them out.
func (r *listReview) outcome(searched calc.Selection, unread error, scope Scope, log *omission.Log) error {
	if unread != nil && r.unknown.count+r.inOtherTier.count > 0 {
		return fmt.Errorf("%s: some ids were not found, and a part of the store cannot be searched: %w", r.file, unread)
	}
	var causes []error
	if r.misplaced.count > 0 {
		causes = append(causes, fmt.Errorf("%s: %s is not in the column of ids, or a quote on an earlier line makes it part of a note. Correct the list", r.file, r.misplaced))
	}
	if r.known+r.unknown.count == 0 { // perhaps the program that should have written it failed
		causes = append(causes, fmt.Errorf("%s: lists no ids. Fill it, or do not name it", r.file))
	}
	if r.unknown.count > 0 {
		causes = append(causes, fmt.Errorf("%s: no source has %s. %s", r.file, r.unknown, r.advice(searched)))
	}
	if r.inOtherTier.count > 0 {
		causes = append(causes, OnlyInTier(fmt.Sprintf("%s: %s", r.file, r.inOtherTier), calc.Tiers[0], scope.Needed))
	}
	for _, cause := range causes {
		if err := log.LeaveOut("such ids", omission.Unmet(cause)); err != nil {
			return err
		}
	}
	return nil
}

// advice says what to do about the first unknown id.
func (r *listReview) advice(searched calc.Selection) string {
	typed := r.unknown.first[0].spellings[0]
	if strings.ContainsRune(typed, utf8.RuneError) {
		return "The list is not in UTF-8, so save it in that encoding"
	}
	names := nearest.Shortlist(typed, func(yield func(string) bool) {
		for _, listing := range searched {
			for i := range listing.Len() {
				if !yield(listing.Name(i)) {
					return
				}
			}
		}
	})
	slices.Sort(names)
	switch guess := nearest.Name(typed, names); {
	case guess != "" && nearest.IsClose(typed, guess):
		return fmt.Sprintf("Correct the list, perhaps to %q", guess)
	case r.known == 0:
		return "Check its form: " + listForm
	}
	return "Correct the list"
}
