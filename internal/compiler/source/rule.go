package source

import (
	"fmt"
	"go/ast"
	"go/types"
	"strings"
)

// ruleComment returns the directive that names the rule of a function's derivative, or nil.
func (d *Decl) ruleComment() *ast.Comment {
	if fn, ok := d.Node.(*ast.FuncDecl); ok && fn.Doc != nil {
		for _, c := range fn.Doc.List {
			if strings.HasPrefix(c.Text, directivePrefix+string(Derivative)) {
				return c
			}
		}
	}
	return nil
}

// Rule returns the function that gives the derivative of fn, or nil if fn names none.
func (u *Unit) Rule(fn *types.Func) (*types.Func, error) {
	d := u.Decl(fn)
	if d == nil || d.ruleComment() == nil {
		return nil, nil
	}
	directive, err := parseDirective(d.ruleComment().Text)
	if err != nil {
		return nil, err
	}
	if fn.Signature().Recv() != nil {
		return nil, fmt.Errorf("%s%s cannot mark a method; call a plain function from it", directivePrefix, Derivative)
	}
	rule, _ := fn.Pkg().Scope().Lookup(directive.Of).(*types.Func)
	if rule == nil {
		return nil, fmt.Errorf("the derivative of %s is to be %s, and its package has no such function", fn.Name(), directive.Of)
	}
	return rule, nil
}
